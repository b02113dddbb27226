//! The import rules of `docs/architecture.md`, checked on the parsed source. `table` has the rules.

mod circles;
mod imports;
mod order;
mod purity;
mod source;
mod table;
mod tree;

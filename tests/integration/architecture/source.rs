//! What one file mentions outside its tests and comments, as it is written.

use std::collections::BTreeSet;

use proc_macro2::{Spacing, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, UseTree};

/// A path in a `use` or in code. A leading `::` is an empty first segment.
pub struct Mention {
    /// The inline `mod` blocks around it.
    pub within: Vec<String>,
    pub segments: Vec<String>,
    /// The name that a `use` brings into scope, or `*`.
    pub binds: Option<String>,
}

#[derive(Default)]
pub struct Source {
    pub mentions: Vec<Mention>,
    /// Every identifier and literal.
    pub words: BTreeSet<String>,
    /// The modules declared under `#[cfg(test)]`, by their paths from this file.
    pub test_modules: Vec<Vec<String>>,
    within: Vec<String>,
}

impl Source {
    pub fn parse(text: &str) -> syn::Result<Self> {
        let mut source = Self::default();
        source.visit_file(&syn::parse_file(text)?);
        Ok(source)
    }

    fn mention(&mut self, segments: Vec<String>, binds: Option<String>) {
        // In code, a lone name is a variable or an item, even if a module has the same name.
        if binds.is_some() || segments.len() > 1 {
            self.mentions.push(Mention { within: self.within.clone(), segments, binds });
        }
    }

    fn mention_each(&mut self, mut segments: Vec<String>, tree: &UseTree) {
        let (last, renamed) = match tree {
            UseTree::Path(path) => {
                segments.push(path.ident.to_string());
                return self.mention_each(segments, &path.tree);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|it| self.mention_each(segments.clone(), it));
            }
            UseTree::Glob(_) => return self.mention(segments, Some("*".into())),
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(name) => (&name.ident, Some(name.rename.to_string())),
        };
        if last != "self" {
            segments.push(last.to_string());
        }
        let binds = renamed.or_else(|| segments.last().cloned());
        self.mention(segments, binds);
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.filter(|list| list.path.is_ident("cfg")).any(|list| {
        let condition = list.tokens.to_string().replace(' ', "");
        condition == "test" || condition.starts_with("all(test,")
    })
}

macro_rules! skip_if_for_tests {
    ($($method:ident: $node:ident,)*) => {$(
        fn $method(&mut self, node: &syn::$node) {
            if !is_for_tests(&node.attrs) {
                visit::$method(self, node);
            }
        }
    )*};
}

impl Visit<'_> for Source {
    skip_if_for_tests! {
        visit_arm: Arm,
        visit_expr_block: ExprBlock,
        visit_expr_call: ExprCall,
        visit_expr_method_call: ExprMethodCall,
        visit_field: Field,
        visit_field_value: FieldValue,
        visit_file: File,
        visit_impl_item_const: ImplItemConst,
        visit_impl_item_fn: ImplItemFn,
        visit_item_const: ItemConst,
        visit_item_enum: ItemEnum,
        visit_item_fn: ItemFn,
        visit_item_impl: ItemImpl,
        visit_item_macro: ItemMacro,
        visit_item_static: ItemStatic,
        visit_item_struct: ItemStruct,
        visit_item_trait: ItemTrait,
        visit_item_type: ItemType,
        visit_local: Local,
        visit_stmt_macro: StmtMacro,
        visit_trait_item_fn: TraitItemFn,
        visit_variant: Variant,
    }

    fn visit_item_mod(&mut self, module: &syn::ItemMod) {
        self.within.push(module.ident.to_string());
        if is_for_tests(&module.attrs) {
            self.test_modules.push(self.within.clone());
        } else {
            visit::visit_item_mod(self, module);
        }
        self.within.pop();
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        if !is_for_tests(&item.attrs) {
            let start = Vec::from_iter(item.leading_colon.as_ref().map(|_| String::new()));
            self.mention_each(start, &item.tree);
            visit::visit_item_use(self, item);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let start = path.leading_colon.as_ref().map(|_| String::new());
        let names = path.segments.iter().map(|segment| segment.ident.to_string());
        self.mention(start.into_iter().chain(names).collect(), None);
        visit::visit_path(self, path);
    }

    /// `pub(in crate::a)` has a path, but imports nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_attribute(&mut self, attribute: &Attribute) {
        if !attribute.path().is_ident("doc") {
            visit::visit_attribute(self, attribute);
        }
    }

    fn visit_ident(&mut self, name: &syn::Ident) {
        self.words.insert(name.to_string());
    }

    fn visit_lit_str(&mut self, text: &syn::LitStr) {
        self.words.insert(text.token().to_string());
    }

    /// What a macro is given has no grammar, so any names joined by `::` count as a path.
    fn visit_token_stream(&mut self, stream: &TokenStream) {
        let tokens = Vec::from_iter(stream.clone());
        let (mut path, mut rest) = (Vec::new(), &tokens[..]);
        while let [token, after @ ..] = rest {
            rest = after;
            match token {
                TokenTree::Ident(name) => {
                    self.visit_ident(name);
                    path.push(name.to_string());
                    if let [TokenTree::Punct(first), TokenTree::Punct(second), more @ ..] = after
                        && (first.as_char(), second.as_char()) == (':', ':')
                        && first.spacing() == Spacing::Joint
                    {
                        rest = more;
                        continue;
                    }
                }
                TokenTree::Group(group) => self.visit_token_stream(&group.stream()),
                TokenTree::Literal(literal) => _ = self.words.insert(literal.to_string()),
                TokenTree::Punct(_) => {}
            }
            self.mention(std::mem::take(&mut path), None);
        }
    }
}

/* Keeps the code that a running daemon seldom calls away from the code that it calls each second.

   The kernel maps a program 64 KiB at a time, so a rare function beside a busy one takes memory too.
   Patterns match Rust's v0 symbols, in which a length precedes each name, and which name a generic
   function's types. A pattern that no longer matches costs memory, and nothing else. */
SECTIONS {
  .text.seldom : {
    /* Sorting more than twenty items. */
    *(.text.*5slice4sort*9quicksort* .text.*5slice4sort*5drift* .text.*5slice4sort*5merge*)
    *(.text.*5slice4sort*5pivot* .text.*5slice4sort*8heapsort* .text.*5slice4sort*_stable*)
    /* Starting. */
    *(.text.*clap* .text.*7steadyd3cli4args* .text.*toml* .text.*6winnow* .text.*_6config*)
    *(.text.*_3aya* .text.*_7aya_obj* .text.*_6object* .text.*7NvmlLib*)
    /* Other commands. */
    *(.text.*7steadyd7explain* .text.*aho_corasick* .text.*encoding_rs* .text.*7steadyd7enforce*)
    *(.text.*7steadyd6render8terminal* .text.*5fleet* .text.*7steadyd3api6remote*)
    *(.text.*7steadyd5store9recording* .text.*jiff* .text.*10hyper_util6client* .text.*7steadyd3cli*)
    /* TLS and passwords. */
    *(.text.*rustls* .text.*webpki* .text.*_4ring* .text.*ring_core* .text.*bcrypt* .text.*norway*)
    /* Answering questions. */
    *(.text.*7steadyd8diagnose6answer* .text.*7steadyd5model6answer* .text.*7steadyd6daemon6recall*)
    /* Panics. */
    *(.text.*gimli* .text.*addr2line* .text.*backtrace_rs* .text.*rustc_demangle*)
  }
} INSERT BEFORE .text;

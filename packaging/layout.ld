/* Keeps the code that a running daemon seldom calls away from the code that it calls each second.

   The kernel maps a program in blocks of 64 KiB or more, so a rare function beside a busy one takes
   memory too. The patterns match Rust's v0 symbols, in which a length precedes each name, and which
   name a generic function's types. The first match wins. A stale pattern costs only memory. */
SECTIONS {
  /* Small functions with the same code are merged, and may bear the name of any of their users. */
  .text.shared : {
    *(.text.*7raw_vec* .text.*13drop_in_place* .text.*4Drop4drop* .text.*13new_uninit_in*)
    *(.text.*3Vec*5Clone5clone* .text.*5Mutex*4lock* .text.*13RawTableInner* .text.*12insert_entry*)
    *(.text.*3sip* .text.*8hash_one* .text.*13SliceContains* .text.*17join_generic_copy*)
    *(.text.*11insert_tail* .text._R*NvMNtCs*_4core3stre* .text._RNvX*_4core3fmtR*)
    *(.text.*5Write9write_str* .text.*5slice5index5range* .text.*14SplitInclusive* .text.*6Extend*)
    *(.text.*11extend_with* .text.*13StringVisitor*)
    *(.text.*12SerializeMap*15serialize_field* .text.*3cli8dispatch)
  }
  .text.seldom : {
    /* Sorting more than twenty items. */
    *(.text.*5slice4sort*9quicksort* .text.*5slice4sort*5drift* .text.*5slice4sort*5merge*)
    *(.text.*5slice4sort*5pivot* .text.*5slice4sort*8heapsort* .text.*5slice4sort*_stable*)
    *(.text.*5slice4sort*14driftsort_main*)
    /* Starting. */
    *(.text.*clap* .text.*7steadyd3cli4args* .text.*toml* .text.*6winnow* .text.*6config4load*)
    *(.text.*_3aya* .text.*_7aya_obj* .text.*_6object* .text.*7NvmlLib12from_library*)
    /* Other commands. */
    *(.text.*7steadyd7explain* .text.*aho_corasick* .text.*encoding_rs* .text.*7steadyd7enforce*)
    *(.text.*7steadyd6render8terminal* .text.*5fleet* .text.*3api6remote* .text.*3api6client*)
    *(.text.*5store9recording* .text.*jiff* .text.*6client4conn* .text.*10hyper_util6client*)
    *(.text.*7steadyd3cli* .text.*7walkdir* .text.*8textwrap* .text.*7inflate*)
    /* Reading recordings and replies. */
    *(.text.*9SliceRead*6answer* .text.*9SliceRead*4host* .text.*9SliceRead*4runs* .text.*9SliceRead*4part*)
    *(.text.*9SliceRead*5frame* .text.*9SliceRead*7setting* .text.*9SliceRead*7trouble* .text.*9SliceRead*9imbalance*)
    /* TLS and passwords. */
    *(.text.*rustls* .text.*webpki* .text.*_4ring* .text.*ring_core* .text.*bcrypt* .text.*norway*)
    /* Answering questions. */
    *(.text.*7steadyd8diagnose6answer* .text.*7steadyd6daemon6recall* .text.*10regex_lite*)
    /* Panics. */
    *(.text.*gimli* .text.*addr2line* .text.*backtrace_rs* .text.*rustc_demangle* .text.*libunwind*)
  }
} INSERT BEFORE .text;

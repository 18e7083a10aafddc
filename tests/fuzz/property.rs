//! Fuzzes the property that `PROPERTY` names. One binary serves all, so it is linked once.

#![no_main]

use std::sync::LazyLock;

use layby::properties::*;

static PROPERTY: LazyLock<fn(&[u8])> =
    LazyLock::new(|| match std::env::var("PROPERTY").as_deref() {
        Ok("agent_file") => agent_file,
        Ok("backup") => backup,
        Ok("chat_text") => chat_text,
        Ok("model_stream") => model_stream,
        Ok("record") => record,
        Ok("settings") => settings,
        Ok("shell_line") => shell_line,
        other => panic!("PROPERTY must name a folder of seeds/, not {other:?}"),
    });

libfuzzer_sys::fuzz_target!(|input: &[u8]| PROPERTY(input));

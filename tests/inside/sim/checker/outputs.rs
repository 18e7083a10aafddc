//! A tool's words reach the model, whole or in pages.

use super::commits::Seen;
use super::*;
use crate::inside::sim::coverage::{Coverage, Rare};

const NOTE_AT_CUT: usize = 256;

impl Checker {
    pub fn tool_gave(&mut self, call: CallId, result: &ToolResult) {
        self.calls.get_mut(&call).unwrap().given = Some(result.clone());
    }

    /// Returns the result's whole text.
    pub(super) fn check_output<'a>(
        &self,
        seen: &'a Seen,
        id: CallId,
        result: &'a ToolResult,
        coverage: &mut Coverage,
    ) -> &'a str {
        assert!(
            result.text.len() <= limits::TOOL_OUTPUT_SHOWN + NOTE_AT_CUT,
            "a long result is shown whole"
        );
        let apart = seen.changes.iter().find_map(|change| match change {
            Change::Output(output) if output.call == id => Some(&output.text),
            _ => None,
        });
        let (known, whole) = (&self.calls[&id], apart.unwrap_or(&result.text));
        if seen.cause() == Some(Cause::ToolEnded(id)) {
            let given = known.given.as_ref().unwrap();
            assert!(
                (given.status, &given.text) == (result.status, whole),
                "promise 3: what is stored is not what the tool gave"
            );
            apart.inspect(|_| coverage.count(Rare::OutputStored));
        } else if known.call.tool == "tool_output_read"
            && known.start_stored
            && seen.cause() == Some(Cause::Found)
        {
            self.check_page(known, result, coverage);
        }
        whole
    }

    fn check_page(&self, read: &KnownCall, result: &ToolResult, coverage: &mut Coverage) {
        let arguments = &read.call.arguments;
        let source = &self.calls[&arguments["call_id"].as_str().unwrap().parse().unwrap()];
        let whole = &source.given.as_ref().unwrap().text;
        let offset = arguments["offset"].as_u64().unwrap() as usize;
        let session = |call: &KnownCall| self.runs[&call.run].authority.session;
        if session(source) != session(read) {
            assert_eq!(result.status, CallStatus::Error, "a model reads another session's output");
            return coverage.count(Rare::ForeignOutput);
        }
        if result.status != CallStatus::Ok {
            let is_gone = self.forgotten.contains(&source.run);
            return assert!(is_gone || offset >= whole.len(), "promise 3: a long result is lost");
        }
        let (page, _) = result.text.rsplit_once("\n[bytes ").unwrap();
        let start = (0..=offset).rfind(|start| whole.is_char_boundary(*start)).unwrap();
        assert!(
            !page.is_empty() && whole[start..].starts_with(page),
            "a model is shown a false page"
        );
        coverage.count(Rare::OutputRead);
    }
}

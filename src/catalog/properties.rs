//! What must hold for any input. Property tests and the fuzzer both call it.

use super::definition::from_file;

pub fn agent_file(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let Ok(agent) = from_file("a.md", &text) else {
        return;
    };
    assert!(
        ![&agent.name, &agent.description, &agent.prompt]
            .iter()
            .any(|field| field.trim().is_empty())
    );
    assert!(!agent.name.contains('\n'));
    assert_eq!(
        from_file("a.md", &format!("\n\n{text}\n \n")).unwrap(),
        agent,
        "blank lines around it change nothing"
    );
}

use chrono::TimeDelta;

/// How long finished things are kept. `None` is for ever.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub struct Retention {
    /// From a session's last activity.
    pub sessions: Option<TimeDelta>,
    /// From the end of the turn that took in the child's notice.
    pub children: Option<TimeDelta>,
    pub firings: Option<TimeDelta>,
}

//! A request's prompt in a chat thread.

use super::chat::{Fault, Thread};
use crate::chat::{Content, Prompt, Resolution, verbatim};
use crate::domain::{Approval, ApprovalId, Change, Time, rationale, text};
use crate::policy::panel;
use crate::store::StoreError;

const NO_SUCH_REQUEST: &str =
    "This request can no longer be answered: the service has no record of it.";

impl Thread<'_> {
    pub(super) async fn post_prompt(
        &mut self,
        approval: ApprovalId,
    ) -> Result<Option<Change>, Fault> {
        if let Some(message) = self.store.prompt_message(approval, self.address).await? {
            return self.redraw_prompt(Some(approval), &message).await.map(|()| None);
        }
        // Retention waits only for a session's own thread, and has taken the request.
        let Some(prompt) = self.prompt(Some(approval)).await? else {
            return Ok(None);
        };
        let card = prompt.card(self.platform.dialect());
        let is_cut = card.is_cut;
        let message = match self.progress.prompt.clone() {
            Some(posted) => posted,
            None => self.post_once(&approval.to_string(), &Content::Card(card)).await?,
        };
        self.progress.prompt = Some(message.clone());
        if is_cut {
            self.attach(
                &format!("{approval}/file"),
                &format!("request-{approval}.txt"),
                prompt.whole(),
            )
            .await?;
        }
        Ok(Some(Change::PromptPosted { approval, address: self.address.clone(), message }))
    }

    pub(super) async fn redraw_prompt(
        &mut self,
        approval: Option<ApprovalId>,
        message: &str,
    ) -> Result<(), Fault> {
        let content = match self.prompt(approval).await? {
            Some(prompt) => Content::Card(prompt.card(self.platform.dialect())),
            None => Content::Text(verbatim(NO_SUCH_REQUEST)),
        };
        Ok(self.platform.redraw(self.address, message, &content).await?)
    }

    pub(super) async fn remind(&mut self, approval: ApprovalId, due: Time) -> Result<(), Fault> {
        if let Some(prompt) =
            self.prompt(Some(approval)).await?.filter(|it| it.resolution.is_none())
        {
            let content = Content::Text(prompt.reminder(self.platform.dialect()));
            self.post_once(&format!("{approval}/{}", due.timestamp_millis()), &content).await?;
        }
        Ok(())
    }

    async fn prompt(&mut self, id: Option<ApprovalId>) -> Result<Option<Prompt>, StoreError> {
        let approval = match id {
            Some(id) => self.store.approval(id).await?,
            None => None,
        };
        let Some(approval) = approval else {
            return Ok(None);
        };
        self.subject = Some((approval.authority.session, approval.run));
        let Approval { authority, call, terms, .. } = &approval;
        let voters: Vec<_> = approval.approvers().collect();
        let mut awaited = panel::members(terms, &authority.requester, &self.people.roster());
        awaited.retain(|member| !voters.contains(&member));
        let resolution = approval.settlement.as_ref().map(|settlement| Resolution {
            state: settlement.state(),
            by: settlement.answer().map(|answer| self.mention(&answer.by)),
            granted: settlement
                .answer()
                .and_then(|it| terms.describe_offer(&call.tool, it.choice, it.scope)),
            remark: settlement.remark().map(str::to_owned),
            call_status: approval.call_status,
        });
        Ok(Some(Prompt {
            link: self.public_url.map(|origin| format!("{origin}/requests/{}", approval.id)),
            approval: approval.id,
            kind: approval.kind,
            question: approval.question(),
            requester: self.mention(&authority.requester),
            agent: approval.agent.clone(),
            cause: authority.cause.clone(),
            tool: call.tool.clone(),
            arguments: approval
                .diff
                .clone()
                .unwrap_or_else(|| text::describe_arguments(&call.arguments)),
            rationale: rationale(&call.arguments).map(str::to_owned),
            terms: terms.clone(),
            approvers: terms.approvers(&authority.requester),
            awaited: awaited.iter().map(|member| self.mention(member)).collect(),
            votes: approval.votes.iter().map(|vote| self.mention(&vote.by)).collect(),
            park_size: approval.park_size,
            expires_at: approval.expires_at(),
            may_have_run: approval.may_have_run,
            resolution,
        }))
    }
}

//! Tests of the real binary. They are one program, so that it is linked once.

#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    clippy::indexing_slicing,
    clippy::string_slice
)]

#[path = "../support/mod.rs"]
mod support;

mod api;
mod approvers;
mod audit;
mod audit_chain;
mod backup;
mod budgets;
mod chat;
mod chat_commands;
mod children;
mod commands;
mod compaction;
mod config;
mod console;
mod crashes;
mod definitions;
mod delegation;
mod doctor;
mod embedding;
mod ends;
#[cfg(target_os = "linux")]
mod examples;
mod failover;
mod feeds;
mod grants;
mod hooks;
#[cfg(target_os = "linux")]
mod loans;
mod logs;
#[cfg(target_os = "linux")]
mod manual;
mod mcp;
mod memory;
mod metrics;
mod models;
mod openapi;
mod outgoing;
mod overload;
mod ownership;
mod parking;
mod pause;
mod policy_diff;
mod policy_tools;
mod prompts;
mod protocols;
mod questions;
mod reload;
mod reminder_tools;
mod reminders;
mod reports;
mod retention;
mod rules;
#[cfg(target_os = "linux")]
mod sandbox;
mod scripts;
mod skills;
mod slack;
#[cfg(target_os = "linux")]
mod supervisor;
mod sweep;
mod sweep_jobs;
#[cfg(target_os = "linux")]
mod terminal;
mod terminal_trees;
mod tidy;
mod tools;
mod unattended;
mod upgrade;
mod usage_report;
mod web;
#[cfg(target_os = "linux")]
mod worktree_remains;
#[cfg(target_os = "linux")]
mod worktrees;

display_information:
  name: Layby
  description: An agent that asks before it acts
features:
  app_home:
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  bot_user:
    display_name: Layby
    always_online: true
  slash_commands:
    - command: /approve
      description: Let a call run
      usage_hint: "<id> [session|always]"
    - command: /deny
      description: Refuse a call
      usage_hint: "<id> [note]"
oauth_config:
  scopes:
    bot:
      - app_mentions:read
      - channels:history
      - chat:write
      - commands
      - files:read
      - files:write
      - groups:history
      - im:history
      - im:write
      - reactions:write
      - usergroups:read
settings:
  socket_mode_enabled: true
  interactivity:
    is_enabled: true
  event_subscriptions:
    bot_events:
      - app_mention
      - message.channels
      - message.groups
      - message.im
      - subteam_members_changed

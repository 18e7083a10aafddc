-- Each `record` is JSON, kept as text: jsonb cannot hold NUL, and would change the bytes that the
-- audit has hashed. The other columns repeat parts of it for lookups, or hold the parts that change.
-- `toast_tuple_target` spares the busy tables a compression of every record.

create table layby.store (
    is_only boolean primary key default true check (is_only),
    format integer not null,
    is_importing boolean not null default false,
    orders_version bigint not null default 0
);
insert into layby.store (format) values (1);

create sequence layby.epochs;
-- For letters, events and errands.
create sequence layby.numbers;
create sequence layby.audit_positions;

-- A crash of the database or a failover empties the unlogged tables, and so ends every lease.
create unlogged table layby.nodes (
    epoch bigint primary key,
    name text not null,
    chain bigint not null unique,
    started_at timestamptz not null default now(),
    alive_until timestamptz not null,
    profile text,
    -- The number of its last group of commits, and of the last that may no longer be stored.
    last_write bigint not null default 0,
    fence bigint not null default 0
);

create unlogged table layby.leases (subject uuid primary key, epoch bigint not null);

create unlogged table layby.admissions (route text not null, at timestamptz not null);
create index on layby.admissions (route, at);

-- Counts a delivery against its route's rate, or returns the seconds until there is room.
create function layby.admit(asked text, rate bigint) returns double precision language plpgsql as $$
declare
    oldest timestamptz;
begin
    perform pg_advisory_xact_lock(1818327395, hashtext(asked));
    delete from layby.admissions where route = asked and at <= clock_timestamp() - interval '1 min';
    select at into oldest from layby.admissions where route = asked
    order by at desc offset greatest(rate - 1, 0) limit 1;
    if found then
        return extract(epoch from oldest + interval '1 min' - clock_timestamp());
    end if;
    insert into layby.admissions values (asked, clock_timestamp());
    return null;
end $$;

create table layby.sessions (
    id uuid primary key,
    revision bigint not null,
    audience text not null,
    creator text not null,
    active_at timestamptz not null,
    thread text,
    record text not null
);
create unique index on layby.sessions (thread) where thread is not null;

create table layby.definitions (session uuid primary key, record text not null);

create table layby.history (
    session uuid,
    position bigint,
    record text not null,
    primary key (session, position)
);

create table layby.events (
    session uuid,
    number bigint,
    record text not null,
    primary key (session, number)
);

create table layby.setups (digest text primary key, record text not null);

create table layby.runs (
    id uuid primary key,
    revision bigint not null,
    session uuid not null,
    parent uuid,
    agent text,
    requester text not null,
    state text not null,
    outcome text,
    created_at timestamptz not null,
    setup text not null,
    -- It is neither ending nor ended.
    goes_on boolean not null,
    -- A child that is not archived.
    is_listed boolean not null,
    -- It may begin, and no node has begun it.
    is_fresh boolean not null,
    record text not null
) with (toast_tuple_target = 8160, fillfactor = 80);
create index on layby.runs (session, id);
create index on layby.runs (state, id);
create index on layby.runs (requester, id);
create index on layby.runs (setup);
create index on layby.runs (created_at) where is_fresh;

create table layby.messages (
    run uuid,
    position bigint,
    record text not null,
    primary key (run, position)
) with (toast_tuple_target = 8160);

create table layby.outputs (call uuid primary key, run uuid not null, record text not null);
create index on layby.outputs (run);

create table layby.approvals (
    id uuid primary key,
    run uuid not null,
    session uuid not null,
    tool text not null,
    state text not null,
    created_at timestamptz not null,
    votes text[] not null,
    settlement text,
    call_status text,
    holds uuid[] not null,
    record text not null
) with (toast_tuple_target = 8160);
create index on layby.approvals (run);
create index on layby.approvals (state, id);

create table layby.prompts (
    approval uuid,
    place text,
    record text not null,
    primary key (approval, place)
);

create table layby.letters (
    inbox uuid,
    is_for_run boolean,
    number bigint,
    posted_at timestamptz not null default now(),
    record text not null,
    primary key (inbox, is_for_run, number)
);

create table layby.errands (
    number bigint primary key,
    lane text not null,
    owed_since timestamptz,
    -- The node that sees to it, for as long as that lives.
    epoch bigint not null,
    is_begun boolean not null,
    record text not null
);
create index on layby.errands (lane, number);

create table layby.marks (
    kind text,
    since timestamptz,
    -- Those below the microsecond.
    nanoseconds integer,
    subject text,
    claimed_by bigint,
    claimed_until timestamptz,
    primary key (kind, since, nanoseconds, subject)
);

create table layby.orders (
    name text primary key,
    session uuid,
    is_grant boolean not null,
    expires_at timestamptz,
    uses bigint not null default 0,
    last_used_at text,
    record text not null
);
create index on layby.orders (session);

create table layby.bookmarks (name text primary key, record text not null);

create table layby.receipts (key text primary key, record text not null);

-- Sums have a row for each chain, and so for each node, which therefore never wait for each other.
create table layby.meters (
    account text,
    chain bigint,
    input_tokens numeric not null,
    output_tokens numeric not null,
    cached_tokens numeric not null,
    cost_millionths numeric,
    estimated boolean not null,
    spawned numeric not null,
    excused_tokens numeric not null,
    excused_cost_millionths numeric not null,
    primary key (account, chain)
) with (fillfactor = 70);

create table layby.usage (
    day date,
    digest text,
    chain bigint,
    calls numeric not null,
    unpriced_calls numeric not null,
    input_tokens numeric not null,
    output_tokens numeric not null,
    cached_tokens numeric not null,
    cost_millionths numeric,
    estimated boolean not null,
    heading text not null,
    primary key (day, digest, chain)
) with (fillfactor = 50);

create table layby.tallies (
    name text,
    chain bigint,
    count bigint not null,
    primary key (name, chain)
) with (fillfactor = 20);

create table layby.reminders (
    id uuid primary key,
    revision bigint not null,
    creator text not null,
    is_done boolean not null,
    record text not null
);
create index on layby.reminders (creator, id) where not is_done;

create table layby.firings (
    id uuid primary key,
    job text not null,
    refusals text[] not null default '{}',
    ending text,
    delivery text,
    record text not null
);
create index on layby.firings (job, id);

create table layby.payloads (firing uuid primary key, record text not null);

create table layby.notes (id uuid primary key, book text not null, record text not null);
create index on layby.notes (book, id);

create table layby.audit (
    sequence bigint primary key,
    -- The order in which the records of all chains were stored.
    position bigint not null unique,
    at timestamptz,
    kind text,
    terms text[] not null,
    record text not null
) with (toast_tuple_target = 8160);
create index on layby.audit using gin (terms) with (gin_pending_list_limit = 512);
create index on layby.audit using brin (at);

create table layby.audit_heads (chain bigint primary key, record text not null)
with (fillfactor = 20);

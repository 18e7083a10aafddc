-- What a node's writer runs. These functions belong to its connection, so nodes of two releases
-- can share a database. `changes.rs` makes the operations, and `Change` tells their preconditions.

create function pg_temp.refuse(why text) returns void language plpgsql as $$
begin
    raise exception using errcode = 'LB001', message = why;
end $$;

create function pg_temp.tally(own_chain bigint, gained text[], lost text[])
returns void language plpgsql as $$
begin
    insert into layby.tallies as t
    select name, own_chain, sum(step)
    from (select unnest(gained), 1 union all select unnest(lost), -1) as steps (name, step)
    group by name having sum(step) <> 0
    on conflict (name, chain) do update set count = t.count + excluded.count;
end $$;

create function pg_temp.charge(own_chain bigint, charged text, m jsonb)
returns void language plpgsql as $$
begin
    insert into layby.meters as t values (
        charged, own_chain, coalesce((m->'input')::numeric, 0), coalesce((m->'output')::numeric, 0),
        coalesce((m->'cached')::numeric, 0), (m->>'cost')::numeric,
        coalesce((m->'estimated')::boolean, false), coalesce((m->'spawned')::numeric, 0),
        coalesce((m->'excused_tokens')::numeric, 0), coalesce((m->'excused_cost')::numeric, 0))
    on conflict (account, chain) do update set
        input_tokens = t.input_tokens + excluded.input_tokens,
        output_tokens = t.output_tokens + excluded.output_tokens,
        cached_tokens = t.cached_tokens + excluded.cached_tokens,
        cost_millionths = coalesce(t.cost_millionths + excluded.cost_millionths,
            t.cost_millionths, excluded.cost_millionths),
        estimated = t.estimated or excluded.estimated,
        spawned = t.spawned + excluded.spawned,
        excused_tokens = greatest(t.excused_tokens, excluded.excused_tokens),
        excused_cost_millionths =
            greatest(t.excused_cost_millionths, excluded.excused_cost_millionths);
end $$;

-- Returns the tallies that lose one.
create function pg_temp.forget_run(subject uuid) returns text[] language plpgsql as $$
declare
    used text;
    lost text[];
begin
    delete from layby.runs where id = subject and state = 'ended' returning setup into used;
    if not found then perform pg_temp.refuse('the run has not ended'); end if;
    if exists (select from layby.letters where inbox = subject and is_for_run) then
        perform pg_temp.refuse('the run has mail');
    end if;
    with gone as (delete from layby.approvals where run = subject returning id, state),
        unposted as (delete from layby.prompts where approval in (select id from gone))
    select array_agg('open'::text) into lost from gone where state = 'open';
    delete from layby.outputs where run = subject;
    delete from layby.messages where run = subject;
    delete from layby.meters where account = format('{"tree":"%s"}', subject);
    -- Whoever has a share of this lock is storing a run that uses the setup.
    if not exists (select from layby.runs where setup = used)
        and pg_try_advisory_xact_lock(-hashtextextended(used, 0)) then
        delete from layby.setups
        where digest = used and not exists (select from layby.runs where setup = used);
    end if;
    return lost || 'ended'::text;
end $$;

create function pg_temp.forget_session(subject uuid, op jsonb) returns text[] language plpgsql as $$
declare
    own uuid;
    lost text[];
begin
    delete from layby.sessions where id = subject and revision = (op->'revision')::bigint;
    if not found then perform pg_temp.refuse('the session has changed'); end if;
    if exists (select from layby.letters where inbox = subject and not is_for_run) then
        perform pg_temp.refuse('the session has mail');
    end if;
    for own in select id from layby.runs where session = subject loop
        lost := lost || pg_temp.forget_run(own);
    end loop;
    delete from layby.history where session = subject;
    delete from layby.events where session = subject;
    delete from layby.definitions where session = subject;
    delete from layby.meters where account = op->>'account';
    delete from layby.bookmarks where name = op->>'bookmark';
    delete from layby.notes where book = op->>'book';
    return lost;
end $$;

-- The operations that most runs do without, and that change no tally.
create function pg_temp.apply_rare(own_chain bigint, kind text, subject uuid, op jsonb, body text)
returns void language plpgsql as $$
#variable_conflict use_variable
begin
    case kind
    when 'mark' then
        insert into layby.marks values (op->>'kind', (op->>'since')::timestamptz,
            (op->'nanoseconds')::integer, body)
        on conflict do nothing;
    when 'unmark' then
        delete from layby.marks m where (m.kind, m.since, m.nanoseconds, m.subject) =
            (op->>'kind', (op->>'since')::timestamptz, (op->'nanoseconds')::integer, body);
    when 'still_marked' then
        perform from layby.marks m where (m.kind, m.since, m.nanoseconds, m.subject) =
            (op->>'kind', (op->>'since')::timestamptz, (op->'nanoseconds')::integer, body)
        for update;
        if not found then perform pg_temp.refuse('the mark is gone'); end if;
    when 'receipt' then
        insert into layby.receipts values (op->>'key', body);
    when 'forget_receipt' then
        delete from layby.receipts where key = op->>'key';
    when 'output' then
        insert into layby.outputs values (subject, (op->>'run')::uuid, body)
        on conflict (call) do update set record = excluded.record;
    when 'agents' then
        insert into layby.definitions values (subject, body)
        on conflict (session) do update set record = excluded.record;
    when 'goes_on' then
        perform from layby.runs where id = subject and goes_on;
        if not found then perform pg_temp.refuse('the run is ending or has ended'); end if;
    when 'enrol' then
        perform pg_temp.charge(own_chain, body, op);
        if (select sum(spawned) from layby.meters where account = body) > (op->'most')::numeric then
            perform pg_temp.refuse('the tree is full');
        end if;
    when 'excuse' then
        perform pg_temp.charge(own_chain, body, jsonb_build_object(
            'excused_tokens', coalesce(sum(input_tokens + output_tokens), 0),
            'excused_cost', coalesce(sum(cost_millionths), 0)))
        from layby.meters where account = body;
    when 'vote' then
        update layby.approvals set votes = votes || body
        where id = subject and state = 'open' and cardinality(votes) = (op->'position')::bigint;
        if not found then
            perform pg_temp.refuse('the approval is not open, or another vote came first');
        end if;
    when 'hold' then
        update layby.approvals set holds = case when body::uuid = any(holds) then holds
            else holds || body::uuid end
        where id = subject and state = 'open';
        if not found then perform pg_temp.refuse('the approval is not open'); end if;
    when 'prompt' then
        insert into layby.prompts values (subject, op->>'place', body)
        on conflict (approval, place) do update set record = excluded.record;
    when 'bookmark' then
        insert into layby.bookmarks select op->>'name', body
        where subject is null or exists (select from layby.sessions where id = subject)
        on conflict (name) do update set record = excluded.record;
    when 'use_grant' then
        update layby.orders set uses = uses + 1, last_used_at = body
        where name = op->>'name' and is_grant
            and (expires_at is null or (op->>'at')::timestamptz < expires_at);
        if not found then perform pg_temp.refuse('the grant has ended'); end if;
    when 'has_session' then
        perform from layby.sessions where id = subject;
        if not found then perform pg_temp.refuse('the session is gone'); end if;
    when 'reminder' then
        if (op->'is_new')::boolean then
            insert into layby.reminders values (subject, (op->'revision')::bigint, op->>'creator',
                (op->'is_done')::boolean, body);
        else
            update layby.reminders
            set revision = revision + 1, is_done = (op->'is_done')::boolean, record = body
            where id = subject and revision + 1 = (op->'revision')::bigint;
            if not found then perform pg_temp.refuse('the reminder has changed'); end if;
        end if;
    when 'forget_reminder' then
        if coalesce((select revision from layby.reminders where id = subject), 0)
            <> (op->'revision')::bigint then
            perform pg_temp.refuse('the reminder has changed');
        end if;
        delete from layby.reminders where id = subject;
    when 'firing' then
        insert into layby.firings (id, job, record) values (subject, op->>'job', body);
    when 'refusal' then
        update layby.firings set refusals = refusals || body
        where id = subject and body <> all(refusals) and cardinality(refusals) < (op->'most')::integer;
    when 'ending' then
        update layby.firings set ending = body where id = subject;
    when 'delivery' then
        update layby.firings set delivery = body where id = subject;
    when 'payload' then
        insert into layby.payloads values (subject, body)
        on conflict (firing) do update set record = excluded.record;
    when 'forget_firing' then
        delete from layby.payloads where firing = subject;
        delete from layby.firings where id = subject;
    when 'note' then
        insert into layby.notes values (subject, op->>'book', body)
        on conflict (id) do update set book = excluded.book, record = excluded.record;
    when 'forget_note' then
        delete from layby.notes where id = subject;
        if not found then perform pg_temp.refuse('the note is gone'); end if;
    when 'old_event' then
        insert into layby.events values (subject, (op->'number')::bigint, body);
        perform setval('layby.numbers', greatest(nextval('layby.numbers'), (op->'number')::bigint));
    end case;
end $$;

-- Stores a group of commits whole, or nothing of it. `refused` is the place of the operation
-- whose precondition failed.
create function pg_temp.write(
    own_epoch bigint, group_number bigint,
    locks uuid[], locked_runs uuid[], locked_approvals uuid[],
    kinds text[], subjects uuid[], fields text[], bodies text[],
    sequences bigint[], times timestamptz[], facts text[], term_lists text[], lines text[],
    chains bigint[], heads text[],
    out refused integer, out why text, out code text
) language plpgsql as $$
declare
    own_chain bigint;
    kind text;
    subject uuid;
    op jsonb;
    body text;
    was text;
    held uuid[];
    gained text[];
    lost text[];
    changes_orders boolean := false;
begin
    -- The row stays locked until the end, so nobody takes over from this node before then.
    update layby.nodes set last_write = group_number
    where epoch = own_epoch and fence < group_number and alive_until > clock_timestamp()
    returning chain into own_chain;
    if not found then
        raise exception using errcode = 'LB003', message = 'this node has lost its lease';
    end if;

    -- All that belongs to one session is under one lock. In one order, so that none deadlocks.
    perform pg_advisory_xact_lock(key) from (
        select distinct uuid_hash_extended(name, 0) from (
            select unnest(locks)
            union all select session from layby.runs where id = any(locked_runs)
            union all select session from layby.approvals where id = any(locked_approvals)
        ) as names (name) order by 1
    ) as keys (key);

    refused := -1;
    for kind, subject, op, body in select * from unnest(kinds, subjects, fields::jsonb[], bodies) loop
        refused := refused + 1;
        case kind
        when 'event' then
            insert into layby.events values (subject, nextval('layby.numbers'), body);
        when 'charge' then
            perform pg_temp.charge(own_chain, body, op);
        when 'run' then
            update layby.runs r set revision = r.revision + 1, state = op->>'state',
                outcome = op->>'outcome', goes_on = (op->'goes_on')::boolean,
                is_listed = (op->'is_listed')::boolean, is_fresh = false, record = body
            from layby.runs old
            where r.id = subject and old.id = subject and r.revision + 1 = (op->'revision')::bigint
            returning old.state into was;
            if not found then perform pg_temp.refuse('the run has changed'); end if;
            gained := gained || (op->>'state');
            lost := lost || was;
        when 'message' then
            insert into layby.messages values (subject, (op->'position')::bigint, body);
        when 'session' then
            update layby.sessions set revision = revision + 1, thread = op->>'thread',
                active_at = (op->>'active_at')::timestamptz, record = body
            where id = subject and revision + 1 = (op->'revision')::bigint;
            if not found then perform pg_temp.refuse('the session has changed'); end if;
        when 'no_mail' then
            perform from layby.letters
            where inbox = subject and is_for_run = (op->'is_for_run')::boolean limit 1;
            if found then perform pg_temp.refuse('there is mail to read'); end if;
        when 'history' then
            insert into layby.history values (subject, (op->'position')::bigint, body);
        when 'usage' then
            insert into layby.usage as t values ((op->>'day')::date, op->>'digest', own_chain,
                (op->'calls')::numeric, (op->'unpriced_calls')::numeric, (op->'input')::numeric,
                (op->'output')::numeric, (op->'cached')::numeric, (op->>'cost')::numeric,
                (op->'estimated')::boolean, body)
            on conflict (day, digest, chain) do update set
                calls = t.calls + excluded.calls,
                unpriced_calls = t.unpriced_calls + excluded.unpriced_calls,
                input_tokens = t.input_tokens + excluded.input_tokens,
                output_tokens = t.output_tokens + excluded.output_tokens,
                cached_tokens = t.cached_tokens + excluded.cached_tokens,
                cost_millionths = coalesce(t.cost_millionths + excluded.cost_millionths,
                    t.cost_millionths, excluded.cost_millionths),
                estimated = t.estimated or excluded.estimated;
        when 'new_session' then
            insert into layby.sessions values (subject, (op->'revision')::bigint, op->>'audience',
                op->>'creator', (op->>'active_at')::timestamptz, op->>'thread', body);
        when 'new_run' then
            insert into layby.runs values (subject, (op->'revision')::bigint, (op->>'session')::uuid,
                (op->>'parent')::uuid, op->>'agent', op->>'requester', op->>'state', op->>'outcome',
                (op->>'created_at')::timestamptz, op->>'setup', (op->'goes_on')::boolean,
                (op->'is_listed')::boolean, (op->'is_fresh')::boolean, body);
            gained := gained || (op->>'state');
        when 'setup' then
            perform pg_advisory_xact_lock_shared(-hashtextextended(op->>'digest', 0));
            if body is not null then
                insert into layby.setups values (op->>'digest', body) on conflict do nothing;
            elsif not exists (select from layby.setups where digest = op->>'digest') then
                raise exception using errcode = 'LB002', message = 'the setup has to be sent';
            end if;
        when 'ask' then
            insert into layby.approvals values (subject, (op->>'run')::uuid, (op->>'session')::uuid,
                op->>'tool', op->>'state', (op->>'created_at')::timestamptz,
                array(select jsonb_array_elements_text(op->'votes')), op->>'settlement',
                op->>'call_status', array(select jsonb_array_elements_text(op->'holds')::uuid), body);
            gained := gained || (op->>'state');
        when 'settle' then
            update layby.approvals set state = op->>'state', settlement = body
            where id = subject and state = 'open' returning holds into held;
            if not found then perform pg_temp.refuse('the approval is not open'); end if;
            lost := lost || 'open'::text;
            if held <> '{}' then
                insert into layby.marks select 'reminder', (op->>'since')::timestamptz,
                    (op->'nanoseconds')::integer, format('{"reminder":"%s"}', unnest(held))
                on conflict do nothing;
            end if;
        when 'call_went' then
            update layby.approvals set call_status = body where id = subject;
        when 'unpaused' then
            perform from layby.orders where name = body;
            if found then perform pg_temp.refuse('the service is paused'); end if;
        when 'letter' then
            insert into layby.letters (inbox, is_for_run, number, record)
            select subject, (op->'is_for_run')::boolean, nextval('layby.numbers'), body
            where not (op->'is_for_run')::boolean or exists (select from layby.runs where id = subject);
        when 'consume' then
            delete from layby.letters where inbox = subject
                and is_for_run = (op->'is_for_run')::boolean and number = (op->'number')::bigint;
            if not found then perform pg_temp.refuse('the letter was taken already'); end if;
        when 'errand' then
            insert into layby.errands values (nextval('layby.numbers'), op->>'lane',
                (op->>'since')::timestamptz, own_epoch, op->>'since' is null, body);
            gained := gained || 'errands'::text;
        when 'errand_done' then
            delete from layby.errands where number = (op->'number')::bigint;
            if found then lost := lost || 'errands'::text; end if;
        when 'stand' then
            insert into layby.orders (name, session, is_grant, expires_at, record)
            values (op->>'name', subject, (op->'is_grant')::boolean,
                (op->>'expires_at')::timestamptz, body)
            on conflict (name) do update set expires_at = excluded.expires_at, uses = 0,
                last_used_at = null, record = excluded.record;
            changes_orders := true;
        when 'lift' then
            delete from layby.orders where name = op->>'name';
            if not found then perform pg_temp.refuse('the order no longer stands'); end if;
            changes_orders := true;
        when 'forget_run' then
            lost := lost || pg_temp.forget_run(subject);
        when 'forget_session' then
            lost := lost || pg_temp.forget_session(subject, op);
            delete from layby.orders where session = subject;
            changes_orders := changes_orders or found;
        else
            perform pg_temp.apply_rare(own_chain, kind, subject, op, body);
        end case;
    end loop;
    refused := null;

    if gained is not null or lost is not null then
        perform pg_temp.tally(own_chain, gained, lost);
    end if;
    if changes_orders then
        update layby.store set orders_version = orders_version + 1;
    end if;
    if cardinality(chains) > 0 then
        -- A reader takes all of this lock, to learn up to which position everything is stored.
        perform pg_advisory_xact_lock_shared(1818327394, 2);
        insert into layby.audit
        select sequence, nextval('layby.audit_positions'), at, fact,
            string_to_array(terms, chr(10)), line
        from unnest(sequences, times, facts, term_lists, lines) as a (sequence, at, fact, terms, line);
        insert into layby.audit_heads select * from unnest(chains, heads)
        on conflict (chain) do update set record = excluded.record;
    end if;
exception
    when sqlstate 'LB001' or sqlstate 'LB002' or unique_violation then
        if refused is null then raise; end if;
        why := sqlerrm;
        code := sqlstate;
end $$;

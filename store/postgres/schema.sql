-- Format 1. {schema} stands for the schema's quoted name.
--
-- Each call of the store is one function, so it is one round trip, holds no
-- lock while it waits for a client, and keeps its plans behind a pooler.
-- {plans} stands for settings that leave the planner only the index scans which
-- suit a table of any size, whatever its statistics say.
--
-- Times are microseconds since 1970.

CREATE TABLE {schema}.format (
    version int NOT NULL, -- of this schema
    oldest  int NOT NULL  -- the oldest format whose release can still use it
);
INSERT INTO {schema}.format VALUES (1, 1);

-- One number serves a whole call, since a call writes no key twice.
CREATE SEQUENCE {schema}.versions;

CREATE TABLE {schema}.records (
    version bigint NOT NULL,
    lease   bigint NOT NULL,
    due     bigint NOT NULL,
    key     bytea PRIMARY KEY,
    queue   text COLLATE "C",
    tenant  bytea,
    value   bytea
) WITH (
    -- Few rows change, but often: by default vacuum would wait for a fifth of
    -- all history to be dead. Truncation would lock the table.
    autovacuum_vacuum_scale_factor = 0.01,
    autovacuum_vacuum_threshold = 5000,
    vacuum_truncate = off
);
-- A group's records share a due time. Merged into one index entry, none of them
-- could be marked dead until all were.
CREATE INDEX records_due ON {schema}.records (queue, due) WITH (deduplicate_items = off) WHERE queue IS NOT NULL;

CREATE FUNCTION {schema}.micros() RETURNS bigint LANGUAGE sql
RETURN (date_part('epoch', clock_timestamp()) * 1e6)::bigint;

-- A trailer ends an answer. It has no key, and carries times in the numeric
-- columns, where the greatest number stands for none.
CREATE FUNCTION {schema}.trailer(now bigint, head bigint, next bigint) RETURNS {schema}.records LANGUAGE sql IMMUTABLE
RETURN ROW(now, coalesce(head, 9223372036854775807), coalesce(next, 9223372036854775807), NULL, NULL, NULL, NULL)::{schema}.records;

CREATE FUNCTION {schema}.get(keys bytea[]) RETURNS SETOF {schema}.records LANGUAGE plpgsql {plans} AS $$
BEGIN
    RETURN QUERY SELECT * FROM {schema}.records WHERE key = ANY (keys);
    RETURN NEXT {schema}.trailer({schema}.micros(), 0, 0);
END $$;

CREATE FUNCTION {schema}.scan(low bytea, high bytea, most bigint, backward boolean) RETURNS SETOF {schema}.records LANGUAGE plpgsql {plans} AS $$
BEGIN
    IF backward THEN
        RETURN QUERY SELECT * FROM {schema}.records WHERE key >= low AND key < high ORDER BY key DESC LIMIT most;
    ELSE
        RETURN QUERY SELECT * FROM {schema}.records WHERE key >= low AND key < high ORDER BY key LIMIT most;
    END IF;
END $$;

-- count counts a queue's due records. A null `now` is the server's time.
CREATE FUNCTION {schema}.count(name text, most bigint, now bigint, OUT records bigint, OUT age bigint) LANGUAGE plpgsql {plans} AS $$
BEGIN
    now := coalesce(now, {schema}.micros());
    SELECT count(*), coalesce(now - min(due), 0) INTO records, age
    FROM (SELECT due FROM {schema}.records WHERE queue = name AND due <= now ORDER BY due LIMIT most) waiting;
END $$;

-- commit applies operations given as parallel arrays. The first `held` expect a
-- version, the others expect no record, and each part is sorted by key. It
-- returns the time, followed by the numbers of the transactions that conflict.
--
-- It cannot deadlock. Locks and then inserts are taken in key order, an insert
-- never waits for a mere lock, and the last step waits for nothing.
CREATE FUNCTION {schema}.commit(
    held int, txs bigint[], kinds bigint[], keys bytea[], guards bigint[],
    leases bigint[], dues bigint[], queues text[], tenants bytea[], vals bytea[]
) RETURNS bigint[] LANGUAGE plpgsql {plans} AS $$
DECLARE
    put    CONSTANT int := 1;
    remove CONSTANT int := 2;
    total  CONSTANT int := cardinality(keys);
    fresh  CONSTANT bigint := nextval('{schema}.versions');
    failed bigint[] := '{}';
    places tid[];
    undo   boolean := put <> ANY (kinds[held + 1:]);
BEGIN
    IF held > 0 THEN
        places := ARRAY(
            SELECT (SELECT ctid FROM {schema}.records WHERE key = keys[i] AND version = guards[i] FOR UPDATE)
            FROM generate_series(1, held) i);
        IF array_position(places, NULL) > 0 THEN
            failed := ARRAY(SELECT txs[i] FROM generate_series(1, held) i WHERE places[i] IS NULL);
        END IF;
    END IF;

    -- Only an insert can lock a key that has no record, so guards that write
    -- nothing insert too, and are undone. The plain insert is the cheaper one,
    -- and callers have nearly always just seen that their keys are free.
    IF held < total THEN
        BEGIN
            INSERT INTO {schema}.records
            SELECT fresh, leases[i], dues[i], keys[i], nullif(queues[i], ''), tenants[i], vals[i]
            FROM generate_series(held + 1, total) i WHERE txs[i] <> ALL (failed);
        EXCEPTION WHEN unique_violation THEN
            WITH added AS (
                INSERT INTO {schema}.records
                SELECT fresh, leases[i], dues[i], keys[i], nullif(queues[i], ''), tenants[i], vals[i]
                FROM generate_series(held + 1, total) i WHERE txs[i] <> ALL (failed)
                ON CONFLICT DO NOTHING RETURNING key
            )
            SELECT failed || array_agg(DISTINCT txs[i]) INTO failed
            FROM generate_series(held + 1, total) i WHERE keys[i] NOT IN (SELECT key FROM added);
            undo := true;
        END;
    END IF;

    IF undo THEN
        DELETE FROM {schema}.records WHERE version = fresh AND key = ANY (ARRAY(
            SELECT keys[i] FROM generate_series(held + 1, total) i WHERE kinds[i] <> put OR txs[i] = ANY (failed)));
    END IF;
    IF held > 0 THEN
        UPDATE {schema}.records r
        SET version = fresh, lease = leases[i], due = dues[i], queue = nullif(queues[i], ''), tenant = tenants[i], value = vals[i]
        FROM generate_series(1, held) i WHERE r.ctid = places[i] AND kinds[i] = put AND txs[i] <> ALL (failed);
    END IF;
    IF remove = ANY (kinds[:held]) THEN
        DELETE FROM {schema}.records WHERE ctid = ANY (ARRAY(
            SELECT places[i] FROM generate_series(1, held) i WHERE kinds[i] = remove AND txs[i] <> ALL (failed)));
    END IF;
    RETURN {schema}.micros() || failed;
END $$;

-- claim leases due records, looking no further back than `since` and, if it
-- finds some, no further ahead than `reach`. A null `now` is the server's time
-- and a null `reach` is no bound. The trailer has the earliest due time found,
-- and the next one to come.
CREATE FUNCTION {schema}.claim(name text, skip bytea[], most bigint, term bigint, since bigint, reach bigint, now bigint)
RETURNS SETOF {schema}.records LANGUAGE plpgsql {plans} AS $$
DECLARE
    head     bigint;
    upcoming bigint;
    horizon  bigint := 9223372036854775807;
    fresh    bigint;
    places   tid[];
BEGIN
    now := coalesce(now, {schema}.micros());
    SELECT due INTO head FROM {schema}.records WHERE queue = name AND due >= since ORDER BY due LIMIT 1;
    IF head IS NULL OR head > now THEN
        RETURN NEXT {schema}.trailer(now, head, head);
        RETURN;
    END IF;

    -- The update is a statement of its own so that it sees rows which changed
    -- while they were being locked.
    places := ARRAY(
        SELECT ctid FROM {schema}.records WHERE queue = name AND due BETWEEN head AND now AND tenant <> ALL (skip)
        ORDER BY due LIMIT most FOR UPDATE SKIP LOCKED);
    IF cardinality(places) > 0 THEN
        fresh := nextval('{schema}.versions');
        RETURN QUERY UPDATE {schema}.records SET version = fresh, lease = fresh, due = now + term
        WHERE ctid = ANY (places) RETURNING *;
        horizon := coalesce(now + reach, horizon);
    END IF;

    SELECT due INTO upcoming FROM {schema}.records WHERE queue = name AND due > now AND due < horizon ORDER BY due LIMIT 1;
    upcoming := coalesce(upcoming, horizon);
    IF cardinality(places) < most THEN
        -- What is still due was locked, and its holder may leave it due: look again in 5 ms.
        PERFORM FROM {schema}.records WHERE queue = name AND due BETWEEN head AND now AND tenant <> ALL (skip) LIMIT 1;
        IF FOUND THEN
            upcoming := least(upcoming, now + 5000);
        END IF;
    END IF;
    RETURN NEXT {schema}.trailer(now, head, upcoming);
END $$;

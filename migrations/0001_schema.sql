-- Locks are taken in this order: the dispatch lock, a job, its attempt, its user's account.

CREATE TABLE users (
    id         uuid PRIMARY KEY,
    name       text NOT NULL UNIQUE,
    role       text NOT NULL CHECK (role IN ('user', 'admin', 'agent')),
    disabled   boolean NOT NULL DEFAULT false,
    share      integer NOT NULL DEFAULT 1 CHECK (share > 0),
    quota      jsonb NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);

-- What a user has used. It is apart from `users` because it changes with every job.
CREATE TABLE accounts (
    user_id       uuid PRIMARY KEY REFERENCES users,
    queued_jobs   bigint NOT NULL DEFAULT 0,
    storage_bytes bigint NOT NULL DEFAULT 0,
    rank_seconds  double precision NOT NULL DEFAULT 0, -- as of charged_at: see recent_use
    charged_at    timestamptz NOT NULL DEFAULT now()
) WITH (fillfactor = 20);

-- Use halves with each day. The bound keeps the power from underflowing.
CREATE FUNCTION recent_use(account accounts) RETURNS double precision LANGUAGE sql STABLE AS $$
    SELECT account.rank_seconds
         * power(0.5, least(extract(epoch FROM now() - account.charged_at)::float8 / 86400, 100))
$$;

CREATE TABLE tokens (
    id         uuid PRIMARY KEY,
    user_id    uuid NOT NULL REFERENCES users,
    sha256     bytea NOT NULL UNIQUE,
    label      text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz
);
CREATE INDEX ON tokens (user_id);

CREATE TABLE agents (
    id            uuid PRIMARY KEY,
    user_id       uuid NOT NULL REFERENCES users,
    offer         jsonb NOT NULL,
    lease         interval NOT NULL,
    draining      boolean NOT NULL DEFAULT false,
    seen_at       timestamptz NOT NULL DEFAULT now()
);

-- One request's files, which the jobs of a sweep share.
CREATE TABLE submissions (
    id              uuid PRIMARY KEY,
    user_id         uuid NOT NULL REFERENCES users,
    idempotency_key text,
    fingerprint     bytea NOT NULL
);
CREATE UNIQUE INDEX submissions_once ON submissions (user_id, idempotency_key)
    WHERE idempotency_key IS NOT NULL;

-- The compile cache. An entry lasts as long as a job refers to it.
CREATE TABLE builds (
    id        uuid PRIMARY KEY,
    user_id   uuid NOT NULL REFERENCES users,
    build_key bytea NOT NULL,
    toolchain text NOT NULL,
    UNIQUE (build_key, user_id, toolchain)
);

CREATE TABLE jobs (
    id               uuid PRIMARY KEY, -- version 7, so in order of submission
    user_id          uuid NOT NULL REFERENCES users,
    submission_id    uuid NOT NULL REFERENCES submissions,
    name             text NOT NULL,
    spec             jsonb NOT NULL,
    priority         integer NOT NULL,
    demand           bigint NOT NULL, -- a hash of what decides which agents fit the job
    build_key        bytea NOT NULL,  -- a hash of the user, the sources and the flags
    build_id         uuid REFERENCES builds ON DELETE SET NULL,
    cached           boolean NOT NULL DEFAULT false,
    state            text NOT NULL DEFAULT 'queued',
    attempt          integer NOT NULL DEFAULT 0,
    agent            text,
    faults           integer NOT NULL DEFAULT 0,
    not_before       timestamptz NOT NULL DEFAULT now(),
    cancel_requested boolean NOT NULL DEFAULT false,
    failure          text,
    reason           text,
    exit_code        integer,
    scheduler        jsonb,
    created_at       timestamptz NOT NULL DEFAULT now(),
    started_at       timestamptz,
    finished_at      timestamptz,
    CHECK ((finished_at IS NOT NULL) = (state IN ('succeeded', 'failed', 'cancelled')))
);
CREATE INDEX jobs_queue ON jobs (user_id, demand, priority DESC, id) WHERE state = 'queued';
CREATE INDEX jobs_compiling ON jobs (build_key) WHERE state = 'compiling';
CREATE INDEX ON jobs (user_id, id);
CREATE INDEX ON jobs (user_id, state, id);
CREATE INDEX ON jobs (state, id);
CREATE INDEX ON jobs (submission_id, id);
CREATE INDEX ON jobs (build_id) WHERE build_id IS NOT NULL;
CREATE INDEX ON jobs (finished_at) WHERE finished_at IS NOT NULL;

-- An attempt that has not ended is a lease, and its number is the fencing token.
CREATE TABLE attempts (
    job_id      uuid NOT NULL REFERENCES jobs ON DELETE CASCADE,
    number      integer NOT NULL,
    user_id     uuid NOT NULL,
    agent_id    uuid NOT NULL, -- no reference: an agent may be forgotten
    agent       text NOT NULL,
    ranks       integer NOT NULL,
    gpus        integer NOT NULL,
    lease_until timestamptz NOT NULL,
    started_at  timestamptz NOT NULL DEFAULT now(),
    running_at  timestamptz,
    ended_at    timestamptz,
    failure     text,
    message     text,
    PRIMARY KEY (job_id, number)
);
CREATE UNIQUE INDEX attempts_live ON attempts (job_id) WHERE ended_at IS NULL;

-- The key keeps a GPU from two jobs, also where two agents announce it.
CREATE TABLE gpu_holds (
    gpu    text PRIMARY KEY,
    job_id uuid NOT NULL REFERENCES jobs
);

-- A file belongs to a submission, a build or a job. With no holder it is still arriving.
CREATE TABLE files (
    id            uuid PRIMARY KEY,
    user_id       uuid NOT NULL,
    submission_id uuid REFERENCES submissions ON DELETE CASCADE,
    build_id      uuid REFERENCES builds ON DELETE CASCADE,
    job_id        uuid REFERENCES jobs ON DELETE CASCADE,
    kind          text NOT NULL,
    name          text NOT NULL,
    bytes         bigint NOT NULL,
    layout        jsonb, -- of a field
    written_at    timestamptz NOT NULL DEFAULT now(),
    CHECK (num_nonnulls(submission_id, build_id, job_id) <= 1)
);
CREATE INDEX ON files (submission_id) WHERE submission_id IS NOT NULL;
CREATE INDEX ON files (build_id) WHERE build_id IS NOT NULL;
CREATE UNIQUE INDEX ON files (job_id, kind, name) WHERE job_id IS NOT NULL;
CREATE INDEX files_arriving ON files (written_at)
    WHERE submission_id IS NULL AND build_id IS NULL AND job_id IS NULL;

-- Every chunk but a file's last holds 1 MiB. Smooth fields do not compress, and without
-- compression `substring` reads only the pages that a slice needs.
CREATE TABLE chunks (
    file_id uuid NOT NULL REFERENCES files ON DELETE CASCADE,
    number  integer NOT NULL,
    data    bytea NOT NULL,
    PRIMARY KEY (file_id, number)
);
ALTER TABLE chunks ALTER data SET STORAGE EXTERNAL;

-- Stdout, stderr and history of the latest attempt. Writers hold the job's lock, so within
-- a job ids become visible in order, and an event stream can resume from one.
CREATE TABLE output (
    job_id   uuid NOT NULL REFERENCES jobs ON DELETE CASCADE,
    id       bigint GENERATED ALWAYS AS IDENTITY,
    user_id  uuid NOT NULL,
    attempt  integer NOT NULL,
    stream   text NOT NULL,
    start    bigint NOT NULL,
    bytes    bigint NOT NULL,
    data     bytea NOT NULL,
    PRIMARY KEY (job_id, id),
    UNIQUE (job_id, stream, start)
);

-- The counters of `accounts`. The triggers fire once a statement, so a sweep is one update.

CREATE FUNCTION count_storage() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP <> 'INSERT' THEN
        UPDATE accounts a SET storage_bytes = storage_bytes - c.bytes
        FROM (SELECT user_id, sum(bytes) AS bytes FROM before GROUP BY 1) c
        WHERE a.user_id = c.user_id;
    END IF;
    IF TG_OP <> 'DELETE' THEN
        UPDATE accounts a SET storage_bytes = storage_bytes + c.bytes
        FROM (SELECT user_id, sum(bytes) AS bytes FROM after GROUP BY 1) c
        WHERE a.user_id = c.user_id;
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER added AFTER INSERT ON files REFERENCING NEW TABLE AS after
    EXECUTE FUNCTION count_storage();
CREATE TRIGGER changed AFTER UPDATE ON files REFERENCING OLD TABLE AS before NEW TABLE AS after
    EXECUTE FUNCTION count_storage();
CREATE TRIGGER removed AFTER DELETE ON files REFERENCING OLD TABLE AS before
    EXECUTE FUNCTION count_storage();
CREATE TRIGGER added AFTER INSERT ON output REFERENCING NEW TABLE AS after
    EXECUTE FUNCTION count_storage();
CREATE TRIGGER removed AFTER DELETE ON output REFERENCING OLD TABLE AS before
    EXECUTE FUNCTION count_storage();

-- The quota is checked here, under the account's lock, so that no race passes it. A job that
-- returns to the queue was accepted already, and is only counted.
CREATE FUNCTION count_submitted() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE account record;
BEGIN
    FOR account IN
        UPDATE accounts a SET queued_jobs = queued_jobs + c.jobs
        FROM (SELECT user_id, count(*) AS jobs FROM after WHERE state = 'queued' GROUP BY 1) c
        JOIN users u ON u.id = c.user_id
        WHERE a.user_id = c.user_id
        RETURNING a.queued_jobs, (u.quota ->> 'queued_jobs')::bigint AS quota
    LOOP
        IF account.queued_jobs > account.quota THEN
            RAISE 'your quota is % queued jobs, and this would make %', account.quota, account.queued_jobs
                USING ERRCODE = 'HCQ01';
        END IF;
    END LOOP;
    RETURN NULL;
END $$;

CREATE FUNCTION count_queued() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    UPDATE accounts SET queued_jobs = queued_jobs + CASE NEW.state WHEN 'queued' THEN 1 ELSE -1 END
    WHERE user_id = NEW.user_id;
    RETURN NULL;
END $$;

CREATE TRIGGER added AFTER INSERT ON jobs REFERENCING NEW TABLE AS after
    EXECUTE FUNCTION count_submitted();
CREATE TRIGGER moved AFTER UPDATE OF state ON jobs FOR EACH ROW
    WHEN ((OLD.state = 'queued') <> (NEW.state = 'queued')) EXECUTE FUNCTION count_queued();

-- The outbox of `notify` is the audit trail, in which each target has a position.
CREATE TABLE notify_targets (
    name TEXT PRIMARY KEY,
    position BIGINT NOT NULL,
    memory BYTEA NOT NULL,  -- what it has been told lately, so that a flood gives one notice
    claim TEXT,  -- the process that is sending to it
    free_at BIGINT NOT NULL,  -- when that claim, or a rest after a failure, ends
    gone TEXT,  -- the digest of an address that answered 410
    retired_at BIGINT  -- when it was found to be no longer in the settings
);

CREATE TABLE notices (
    target TEXT NOT NULL,
    id TEXT NOT NULL,
    turn BIGINT NOT NULL,  -- the order in which they are sent
    body BYTEA NOT NULL,
    queued_at BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    attempts BIGINT NOT NULL,
    PRIMARY KEY (target, id)
);
CREATE INDEX notices_in_turn ON notices (target, turn);

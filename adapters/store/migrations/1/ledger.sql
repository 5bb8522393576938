CREATE TABLE charges (
    id TEXT COLLATE "C" PRIMARY KEY,
    root_id TEXT NOT NULL,
    at BIGINT NOT NULL,
    caller TEXT NOT NULL,
    agent TEXT NOT NULL,  -- the one that spent
    model TEXT NOT NULL,
    payer BYTEA NOT NULL,
    tasks BYTEA NOT NULL,
    amount BIGINT NOT NULL,  -- billionths of a dollar
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    state TEXT NOT NULL  -- reserved, settled or presumed
);
CREATE INDEX charges_reserved ON charges (root_id) WHERE state = 'reserved';
CREATE INDEX charges_by_time ON charges (at);
CREATE INDEX charges_of_caller ON charges (caller, at);

-- Running totals of the charges that each budget counts.
CREATE TABLE accounts (
    key TEXT PRIMARY KEY,
    subject TEXT NOT NULL,
    ends_at BIGINT NOT NULL,
    body BYTEA NOT NULL,
    spent BIGINT NOT NULL,
    reserved BIGINT NOT NULL
);
CREATE INDEX accounts_of_subject ON accounts (subject, ends_at);

-- Secrets that must be read back, each encrypted with the home's key: callers' accounts at remotes, and the like.
CREATE TABLE sealed (
    owner TEXT COLLATE "C" NOT NULL,  -- a caller, or '' for the gateway itself
    name TEXT COLLATE "C" NOT NULL,
    body BYTEA NOT NULL,
    expires_at BIGINT,
    claimed_until BIGINT NOT NULL,  -- while one process renews it
    PRIMARY KEY (owner, name)
);
CREATE INDEX sealed_by_expiry ON sealed (expires_at) WHERE expires_at IS NOT NULL;

-- The public halves of the keys that the gateway has signed with. The private ones are derived, and never stored.
CREATE TABLE public_keys (
    id TEXT PRIMARY KEY,
    generation BIGINT NOT NULL,
    body BYTEA NOT NULL
);

CREATE TABLE oauth_clients (
    id TEXT PRIMARY KEY,
    body BYTEA NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX oauth_clients_expiry ON oauth_clients (expires_at);

CREATE TABLE grants (
    id TEXT PRIMARY KEY,
    caller TEXT NOT NULL,
    token_id TEXT,
    body BYTEA NOT NULL,
    expires_at BIGINT NOT NULL,
    revoked_at BIGINT
);
CREATE INDEX grants_caller ON grants (caller);
CREATE INDEX grants_expiry ON grants (expires_at);

-- A spent code or refresh token is kept for as long as its grant, so that a second use is noticed.
CREATE TABLE grant_secrets (
    hash TEXT PRIMARY KEY,
    grant_id TEXT NOT NULL,
    purpose TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    spent BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX grant_secrets_expiry ON grant_secrets (expires_at);

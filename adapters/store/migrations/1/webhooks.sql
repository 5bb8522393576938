-- The outbox is the task's own log: a webhook is a position in it.
CREATE TABLE webhooks (
    task_id TEXT COLLATE "C" NOT NULL,
    id TEXT COLLATE "C" NOT NULL,
    body BYTEA NOT NULL,
    delivered BIGINT NOT NULL,
    due_at BIGINT,  -- NULL while there is nothing to deliver; set whenever the log grows
    attempts BIGINT NOT NULL,
    PRIMARY KEY (task_id, id)
);
CREATE INDEX webhooks_due ON webhooks (due_at) WHERE due_at IS NOT NULL;

-- The rest of each event that is too large to store in one write. Its row in `events` ends with a zero byte and `name`.
CREATE TABLE event_pieces (
    task_id TEXT COLLATE "C" NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    position BIGINT NOT NULL,
    root_id TEXT COLLATE "C" NOT NULL,
    step BIGINT NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (task_id, name, position)
);
CREATE INDEX event_pieces_by_root ON event_pieces (root_id);

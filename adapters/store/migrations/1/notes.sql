CREATE TABLE notes (
    caller TEXT NOT NULL,
    card TEXT NOT NULL,
    title TEXT COLLATE "C" NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (caller, card, title)
);

BEGIN;
CREATE TABLE migrations (version BIGINT PRIMARY KEY);
CREATE TABLE audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at BIGINT NOT NULL,
    body BLOB NOT NULL,
    position BIGINT,
    hash TEXT
);
CREATE INDEX audit_unsealed ON audit (id) WHERE position IS NULL;
CREATE INDEX audit_chain ON audit (position) WHERE position IS NOT NULL;
CREATE TABLE audit_ends (
    name TEXT PRIMARY KEY,
    position BIGINT NOT NULL,
    hash TEXT NOT NULL
);
CREATE TABLE facts (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);
CREATE TABLE charges (
    id TEXT PRIMARY KEY,
    root_id TEXT NOT NULL,
    at BIGINT NOT NULL,
    caller TEXT NOT NULL,
    agent TEXT NOT NULL,  -- the one that spent
    model TEXT NOT NULL,
    payer BLOB NOT NULL,
    tasks BLOB NOT NULL,
    amount BIGINT NOT NULL,  -- billionths of a dollar
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    state TEXT NOT NULL  -- reserved, settled or presumed
);
CREATE INDEX charges_reserved ON charges (root_id) WHERE state = 'reserved';
CREATE INDEX charges_by_time ON charges (at);
CREATE INDEX charges_of_caller ON charges (caller, at);
CREATE TABLE accounts (
    key TEXT PRIMARY KEY,
    subject TEXT NOT NULL,
    ends_at BIGINT NOT NULL,
    body BLOB NOT NULL,
    spent BIGINT NOT NULL,
    reserved BIGINT NOT NULL
, thresholds BLOB);
CREATE INDEX accounts_of_subject ON accounts (subject, ends_at);
CREATE TABLE notes (
    caller TEXT NOT NULL,
    card TEXT NOT NULL,
    title TEXT NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (caller, card, title)
);
CREATE TABLE oauth_clients (
    id TEXT PRIMARY KEY,
    body BLOB NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX oauth_clients_expiry ON oauth_clients (expires_at);
CREATE TABLE grants (
    id TEXT PRIMARY KEY,
    caller TEXT NOT NULL,
    token_id TEXT,
    body BLOB NOT NULL,
    expires_at BIGINT NOT NULL,
    revoked_at BIGINT
);
CREATE INDEX grants_caller ON grants (caller);
CREATE INDEX grants_expiry ON grants (expires_at);
CREATE TABLE grant_secrets (
    hash TEXT PRIMARY KEY,
    grant_id TEXT NOT NULL,
    purpose TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    spent BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX grant_secrets_expiry ON grant_secrets (expires_at);
CREATE TABLE tasks (
    id TEXT PRIMARY KEY,
    root_id TEXT,  -- NULL for a root
    caller TEXT NOT NULL,
    card TEXT NOT NULL,
    context_id TEXT NOT NULL,
    state TEXT NOT NULL,
    updated_at BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    body BLOB NOT NULL
);
CREATE INDEX tasks_of_run ON tasks (root_id) WHERE root_id IS NOT NULL;
CREATE INDEX tasks_of_context ON tasks (context_id, caller, updated_at, id);
CREATE INDEX tasks_of_caller ON tasks (caller, updated_at, id) WHERE root_id IS NULL;
CREATE INDEX tasks_of_card ON tasks (caller, card, updated_at, id) WHERE root_id IS NULL;
CREATE INDEX tasks_in_state ON tasks (state, caller, updated_at, id, card) WHERE root_id IS NULL AND state <> 'completed';
CREATE INDEX tasks_by_time ON tasks (updated_at, id, card) WHERE root_id IS NULL;
CREATE TABLE events (
    task_id TEXT NOT NULL,
    seq BIGINT NOT NULL,
    at BIGINT NOT NULL,
    step BIGINT NOT NULL,  -- 1 for a step, which callers are never shown
    body BLOB NOT NULL,
    PRIMARY KEY (task_id, seq)
);
CREATE TABLE runs (
    root_id TEXT PRIMARY KEY,
    caller TEXT NOT NULL,
    agent TEXT NOT NULL,
    fence BIGINT NOT NULL,
    commits BIGINT NOT NULL,  -- the number of the owner's last commit
    owner TEXT,
    due_at BIGINT NOT NULL,
    paused BIGINT NOT NULL,
    approval_id TEXT,
    attempts BIGINT NOT NULL,
    offered_to TEXT,
    held_until BIGINT,
    listening BIGINT NOT NULL
);
CREATE INDEX runs_due ON runs (due_at);
CREATE INDEX runs_held ON runs (held_until) WHERE held_until IS NOT NULL;
CREATE INDEX runs_of_caller ON runs (caller, paused);
CREATE INDEX runs_for_approval ON runs (approval_id) WHERE approval_id IS NOT NULL;
CREATE TABLE inbox (
    root_id TEXT NOT NULL,
    id TEXT NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (root_id, id)
);
CREATE TABLE task_keys (
    digest TEXT PRIMARY KEY,
    task_id TEXT NOT NULL,
    expires_at BIGINT  -- NULL for an alias, which lasts as long as its task
);
CREATE INDEX task_keys_by_expiry ON task_keys (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX task_keys_aliases ON task_keys (task_id) WHERE expires_at IS NULL;
CREATE TABLE cards (
    digest TEXT PRIMARY KEY,
    body BLOB NOT NULL,
    used_at BIGINT NOT NULL  -- renewed every hour in which a task begins with it
);
CREATE TABLE requests (
    rate TEXT NOT NULL,
    number BIGINT NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (rate, number)
);
CREATE TABLE holds (
    call TEXT NOT NULL,
    root_id TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (call, root_id)
);
CREATE TABLE tokens (
    id TEXT PRIMARY KEY,
    hash TEXT NOT NULL UNIQUE,
    caller BLOB NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT,
    revoked_at BIGINT,
    used_at BIGINT
);
CREATE TABLE webhooks (
    task_id TEXT NOT NULL,
    id TEXT NOT NULL,
    lane TEXT NOT NULL,
    body BLOB NOT NULL,  -- sealed
    delivered BIGINT NOT NULL,
    due_at BIGINT,  -- NULL while there is nothing to deliver; set whenever the log grows
    attempts BIGINT NOT NULL,
    claim TEXT,  -- set, with a due_at in the future, while a process is posting
    PRIMARY KEY (task_id, id)
);
CREATE INDEX webhooks_due ON webhooks (due_at) WHERE due_at IS NOT NULL;
CREATE TABLE model_calls (
    id TEXT PRIMARY KEY,
    task_id TEXT NOT NULL,
    request BLOB NOT NULL,
    report BLOB NOT NULL,  -- from the process that serves it
    expires_at BIGINT NOT NULL,  -- renewed by that process
    verdict BLOB,  -- from the process that pays
    closed BIGINT NOT NULL
);
CREATE INDEX model_calls_of_task ON model_calls (task_id);
CREATE TABLE serial_queue (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    card TEXT NOT NULL,
    task_id TEXT NOT NULL UNIQUE,
    active_at BIGINT NOT NULL
);
CREATE INDEX serial_queue_of_card ON serial_queue (card, position);
CREATE TABLE unmetered (
    task_id TEXT PRIMARY KEY,
    at BIGINT NOT NULL,
    caller TEXT NOT NULL,
    agent TEXT NOT NULL
);
CREATE INDEX unmetered_by_time ON unmetered (at);
CREATE INDEX audit_decisions ON audit (id) WHERE substr(body, 1, 17) = CAST('{"kind":"decided"' AS BLOB);
CREATE TABLE event_pieces (
    task_id TEXT NOT NULL,
    name TEXT NOT NULL,
    position BIGINT NOT NULL,
    root_id TEXT NOT NULL,
    step BIGINT NOT NULL,
    body BLOB NOT NULL,
    PRIMARY KEY (task_id, name, position)
);
CREATE INDEX event_pieces_by_root ON event_pieces (root_id);
CREATE TABLE notify_targets (
    name TEXT PRIMARY KEY,
    position BIGINT NOT NULL,
    memory BLOB NOT NULL,  -- what it has been told lately, so that a flood gives one notice
    claim TEXT,  -- the process that is sending to it
    free_at BIGINT NOT NULL,  -- when that claim, or a rest after a failure, ends
    gone TEXT,  -- the digest of an address that answered 410
    retired_at BIGINT  -- when it was found to be no longer in the settings
);
CREATE TABLE notices (
    target TEXT NOT NULL,
    id TEXT NOT NULL,
    turn BIGINT NOT NULL,  -- the order in which they are sent
    body BLOB NOT NULL,
    queued_at BIGINT NOT NULL,
    due_at BIGINT NOT NULL,
    attempts BIGINT NOT NULL,
    PRIMARY KEY (target, id)
);
CREATE INDEX notices_in_turn ON notices (target, turn);
CREATE TABLE sealed (
    owner TEXT NOT NULL,  -- a caller, or '' for the gateway itself
    name TEXT NOT NULL,
    body BLOB NOT NULL,
    expires_at BIGINT,
    claimed_until BIGINT NOT NULL,  -- while one process renews it
    PRIMARY KEY (owner, name)
);
CREATE INDEX sealed_by_expiry ON sealed (expires_at) WHERE expires_at IS NOT NULL;
CREATE TABLE public_keys (
    id TEXT PRIMARY KEY,
    generation BIGINT NOT NULL,
    body BLOB NOT NULL
, created_at BIGINT, withdrawn_at BIGINT);
CREATE TABLE search_terms (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    root_id TEXT NOT NULL UNIQUE,
    entries BIGINT NOT NULL,  -- how many the run's logs had, so that an older reading never replaces a newer
    terms TEXT NOT NULL
);
CREATE TABLE search_queue (
    root_id TEXT NOT NULL,
    seq BIGINT NOT NULL,
    PRIMARY KEY (root_id, seq)
);
CREATE TABLE search_backfill (
    through TEXT PRIMARY KEY
);
CREATE VIRTUAL TABLE search_index USING fts5(
    terms, content = search_terms, content_rowid = id, detail = none, columnsize = 0, tokenize = "ascii tokenchars '._@'"
);
CREATE TRIGGER search_terms_inserted AFTER INSERT ON search_terms BEGIN
    INSERT INTO search_index (rowid, terms) VALUES (new.id, new.terms);
END;
CREATE TRIGGER search_terms_updated AFTER UPDATE ON search_terms WHEN old.terms <> new.terms BEGIN
    INSERT INTO search_index (search_index, rowid, terms) VALUES ('delete', old.id, old.terms);
    INSERT INTO search_index (rowid, terms) VALUES (new.id, new.terms);
END;
CREATE TRIGGER search_terms_deleted AFTER DELETE ON search_terms BEGIN
    INSERT INTO search_index (search_index, rowid, terms) VALUES ('delete', old.id, old.terms);
END;
INSERT INTO migrations VALUES (1);
INSERT INTO migrations VALUES (2);
INSERT INTO migrations VALUES (3);
INSERT INTO audit VALUES (1, 1798515650227, CAST('{"kind":"started","caller":"alice","agent":"echo","task_id":"01a2bfe2-eeb1-70c1-aa72-28f642d8a2b0","root_id":"01a2bfe2-eeb1-70c1-aa72-28f642d8a2b0","detail":{"owner":null,"card":"bb55bc889e91486d","policies":["default@b8c75d4e3c5d32ac"],"via":""},"at":1798515650227}' AS BLOB), 1, '54aeb62a25996ff7ca9926bbe06043ab9c8f9c509ee00b74b32667a3b564cb1e');
INSERT INTO audit VALUES (2, 1798515650235, CAST('{"kind":"charged","caller":"alice","agent":"echo","task_id":"01a2bfe2-eeb1-70c1-aa72-28f642d8a2b0","root_id":"01a2bfe2-eeb1-70c1-aa72-28f642d8a2b0","detail":{"model":"","cost":10000000,"presumed":false,"input_tokens":0,"output_tokens":0},"at":1798515650235}' AS BLOB), 2, '8965e6b8ff073c11b2e990dcfe612d2a5ed499a949d44ded1f8bb6414542eb3c');
INSERT INTO audit VALUES (3, 1798515650251, CAST('{"kind":"ended","caller":"alice","agent":"echo","task_id":"01a2bfe2-eeb1-70c1-aa72-28f642d8a2b0","root_id":"01a2bfe2-eeb1-70c1-aa72-28f642d8a2b0","detail":{"state":"completed","stop_reason":"done","cost":10000000,"elapsed_ms":26},"at":1798515650251}' AS BLOB), 3, 'b545fa9d1595344b1bbbaba8ee589311a77ab3098c4b9c1d4fb86b2c22da3bc9');
INSERT INTO audit VALUES (4, 1798515650259, CAST('{"kind":"started","caller":"alice","agent":"boss","task_id":"01a2bfe2-eed1-74b3-a0f7-c15ad5f24fad","root_id":"01a2bfe2-eed1-74b3-a0f7-c15ad5f24fad","detail":{"owner":null,"card":"1159dbbcd9a1e2fe","policies":["default@b8c75d4e3c5d32ac"],"via":""},"at":1798515650259}' AS BLOB), 4, 'f9610c74e617675e51f9466389958a1067e5925b99e4029ad9206bbef052e72b');
INSERT INTO audit VALUES (5, 1798515650265, CAST('{"kind":"started","caller":"alice","agent":"asker","task_id":"01a2bfe2-eed8-7946-a063-9cf2398099f2","root_id":"01a2bfe2-eed1-74b3-a0f7-c15ad5f24fad","detail":{"owner":null,"card":"8d126a2ddd2bc9e8","policies":["default@b8c75d4e3c5d32ac"]},"at":1798515650265}' AS BLOB), 5, '6da555b55b5160d30617a9d156ddb85096bfeca4a9888ba4616707b445336b86');
INSERT INTO audit VALUES (6, 1798515650270, CAST('{"kind":"charged","caller":"alice","agent":"asker","task_id":"01a2bfe2-eed8-7946-a063-9cf2398099f2","root_id":"01a2bfe2-eed1-74b3-a0f7-c15ad5f24fad","detail":{"model":"","cost":20000000,"presumed":false,"input_tokens":0,"output_tokens":0},"at":1798515650270}' AS BLOB), 6, '813f7c8f9061bd5dd88c35a22b404cb31405fb87298ae30447c99980c4a49fb8');
INSERT INTO audit VALUES (7, 1798515650284, CAST('{"kind":"paused","caller":"alice","agent":"asker","task_id":"01a2bfe2-eed8-7946-a063-9cf2398099f2","root_id":"01a2bfe2-eed1-74b3-a0f7-c15ad5f24fad","detail":{"waiting_for":"answer","approval":null},"at":1798515650284}' AS BLOB), 7, 'ee50faf00b099539c12437005ecf248590e8eea31256ad8e0264fee97ec08f93');
INSERT INTO audit_ends VALUES ('head', 7, 'ee50faf00b099539c12437005ecf248590e8eea31256ad8e0264fee97ec08f93');
INSERT INTO charges VALUES ('01a2bfe2-eeb7-7f3f-a774-c52b448fc356', '01a2bfe2-eeb1-70c1-aa72-28f642d8a2b0', 1798515650231, 'alice', 'echo', '', CAST('{"caller":"alice","groups":[],"path":["echo"]}' AS BLOB), CAST('["01a2bfe2-eeb1-70c1-aa72-28f642d8a2b0"]' AS BLOB), 10000000, 0, 0, 'settled');
INSERT INTO charges VALUES ('01a2bfe2-eed9-7623-a96e-5da65b01ad92', '01a2bfe2-eed1-74b3-a0f7-c15ad5f24fad', 1798515650265, 'alice', 'asker', '', CAST('{"caller":"alice","groups":[],"path":["boss","asker"]}' AS BLOB), CAST('["01a2bfe2-eed1-74b3-a0f7-c15ad5f24fad","01a2bfe2-eed8-7946-a063-9cf2398099f2"]' AS BLOB), 20000000, 0, 0, 'settled');
INSERT INTO accounts VALUES ('6227c8eacb15d9d643ecf8f4bddf0236', 'caller:alice', 1798761600000, CAST('{"selector":{"agents":null,"callers":null,"groups":null},"subject":"caller:alice","starts_at":1796083200000,"ends_at":1798761600000}' AS BLOB), 30000000, 0, NULL);
INSERT INTO tasks VALUES ('01a2bfe2-eeb1-70c1-aa72-28f642d8a2b0', NULL, 'alice', 'echo', '01a2bfe2-eeb1-7793-ad51-e85efa234b48', 'completed', 1798515650251, 5, CAST('{"id":"01a2bfe2-eeb1-70c1-aa72-28f642d8a2b0","root_id":"01a2bfe2-eeb1-70c1-aa72-28f642d8a2b0","context_id":"01a2bfe2-eeb1-7793-ad51-e85efa234b48","agent":"echo","card":"bb55bc889e91486d","caller":{"name":"alice"},"status":{"type":"status","state":"completed","usage":{"cost":10000000},"stop_reason":"done"},"created_at":1798515650225,"updated_at":1798515650251,"alias":"mine","usage":{"cost":10000000},"worked":21,"ran":true,"passed":["65404d8eafaf5b42ee7d95a01b2c25e4"],"seq":5}' AS BLOB));
INSERT INTO tasks VALUES ('01a2bfe2-eed1-74b3-a0f7-c15ad5f24fad', NULL, 'alice', 'boss', '01a2bfe2-eed1-7fb4-abb7-ad6ebeb6c45f', 'input-required', 1798515650284, 5, CAST('{"id":"01a2bfe2-eed1-74b3-a0f7-c15ad5f24fad","root_id":"01a2bfe2-eed1-74b3-a0f7-c15ad5f24fad","context_id":"01a2bfe2-eed1-7fb4-abb7-ad6ebeb6c45f","agent":"boss","card":"1159dbbcd9a1e2fe","caller":{"name":"alice"},"status":{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2bfe2-eedf-7616-a682-91a1947b7c25","metadata":{"agent":"asker"}},"usage":{"cost":20000000},"waiting":{"task_id":"01a2bfe2-eed8-7946-a063-9cf2398099f2","key":"ask#1"}},"created_at":1798515650257,"updated_at":1798515650284,"usage":{"cost":20000000},"worked":22,"ran":true,"passed":["ba81bfaf0f656771bdaab364602f06ee"],"seq":5}' AS BLOB));
INSERT INTO tasks VALUES ('01a2bfe2-eed8-7946-a063-9cf2398099f2', '01a2bfe2-eed1-74b3-a0f7-c15ad5f24fad', 'alice', 'asker', '01a2bfe2-eed8-7bae-a2d3-69eff4de6585', 'input-required', 1798515650284, 5, CAST('{"id":"01a2bfe2-eed8-7946-a063-9cf2398099f2","root_id":"01a2bfe2-eed1-74b3-a0f7-c15ad5f24fad","context_id":"01a2bfe2-eed8-7bae-a2d3-69eff4de6585","agent":"asker","card":"8d126a2ddd2bc9e8","caller":{"name":"alice"},"status":{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2bfe2-eedf-7616-a682-91a1947b7c25","metadata":{"agent":"asker"}},"usage":{"cost":20000000},"waiting":{"task_id":"01a2bfe2-eed8-7946-a063-9cf2398099f2","key":"ask#1"}},"created_at":1798515650264,"updated_at":1798515650284,"parent_id":"01a2bfe2-eed1-74b3-a0f7-c15ad5f24fad","usage":{"cost":20000000},"worked":19,"ran":true,"passed":["77752db496e6b5561b2e70e87f9cf1ea"],"seq":5}' AS BLOB));
INSERT INTO events VALUES ('01a2bfe2-eeb1-70c1-aa72-28f642d8a2b0', 1, 1798515650227, 0, CAST('{"type":"received","message":{"role":"user","parts":[{"type":"text","text":"Keep this."}],"id":"01a2bfe2-eeb0-7318-a7fd-a6a20dc58f68"}}' AS BLOB));
INSERT INTO events VALUES ('01a2bfe2-eeb1-70c1-aa72-28f642d8a2b0', 2, 1798515650227, 0, CAST('{"type":"status","state":"working"}' AS BLOB));
INSERT INTO events VALUES ('01a2bfe2-eeb1-70c1-aa72-28f642d8a2b0', 3, 1798515650236, 1, CAST('{"type":"step","key":"~paid","value":true}' AS BLOB));
INSERT INTO events VALUES ('01a2bfe2-eeb1-70c1-aa72-28f642d8a2b0', 4, 1798515650251, 0, CAST('{"type":"output","artifact":{"id":"answer","parts":[{"type":"text","text":"Keep this."}],"name":"answer"}}' AS BLOB));
INSERT INTO events VALUES ('01a2bfe2-eeb1-70c1-aa72-28f642d8a2b0', 5, 1798515650251, 0, CAST('{"type":"status","state":"completed","usage":{"cost":10000000},"stop_reason":"done"}' AS BLOB));
INSERT INTO events VALUES ('01a2bfe2-eed1-74b3-a0f7-c15ad5f24fad', 1, 1798515650259, 0, CAST('{"type":"received","message":{"role":"user","parts":[{"type":"text","text":"Hello"}],"id":"01a2bfe2-eed0-7758-ae69-e2a6d5408d28"}}' AS BLOB));
INSERT INTO events VALUES ('01a2bfe2-eed1-74b3-a0f7-c15ad5f24fad', 2, 1798515650259, 0, CAST('{"type":"status","state":"working"}' AS BLOB));
INSERT INTO events VALUES ('01a2bfe2-eed8-7946-a063-9cf2398099f2', 1, 1798515650264, 0, CAST('{"type":"received","message":{"role":"user","parts":[{"type":"text","text":"Hello"}],"id":"01a2bfe2-eed6-757a-a13f-8b620e004903"}}' AS BLOB));
INSERT INTO events VALUES ('01a2bfe2-eed8-7946-a063-9cf2398099f2', 2, 1798515650264, 0, CAST('{"type":"status","state":"working"}' AS BLOB));
INSERT INTO events VALUES ('01a2bfe2-eed1-74b3-a0f7-c15ad5f24fad', 3, 1798515650265, 1, CAST('{"type":"step","key":"call:asker#1","value":"01a2bfe2-eed8-7946-a063-9cf2398099f2"}' AS BLOB));
INSERT INTO events VALUES ('01a2bfe2-eed8-7946-a063-9cf2398099f2', 3, 1798515650270, 1, CAST('{"type":"step","key":"~paid","value":true}' AS BLOB));
INSERT INTO events VALUES ('01a2bfe2-eed8-7946-a063-9cf2398099f2', 4, 1798515650271, 0, CAST('{"type":"status","state":"working","message":{"role":"agent","parts":[{"type":"text","text":"Thinking of a question."}],"id":"01a2bfe2-eedf-7702-a6b2-803703dbaa03"},"usage":{"cost":20000000}}' AS BLOB));
INSERT INTO events VALUES ('01a2bfe2-eed1-74b3-a0f7-c15ad5f24fad', 4, 1798515650271, 0, CAST('{"type":"status","state":"working","message":{"role":"agent","parts":[{"type":"text","text":"Thinking of a question."}],"id":"01a2bfe2-eedf-7702-a6b2-803703dbaa03","metadata":{"agent":"asker"}},"usage":{"cost":20000000}}' AS BLOB));
INSERT INTO events VALUES ('01a2bfe2-eed1-74b3-a0f7-c15ad5f24fad', 5, 1798515650284, 0, CAST('{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2bfe2-eedf-7616-a682-91a1947b7c25","metadata":{"agent":"asker"}},"usage":{"cost":20000000},"waiting":{"task_id":"01a2bfe2-eed8-7946-a063-9cf2398099f2","key":"ask#1"}}' AS BLOB));
INSERT INTO events VALUES ('01a2bfe2-eed8-7946-a063-9cf2398099f2', 5, 1798515650284, 0, CAST('{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2bfe2-eedf-7616-a682-91a1947b7c25","metadata":{"agent":"asker"}},"usage":{"cost":20000000},"waiting":{"task_id":"01a2bfe2-eed8-7946-a063-9cf2398099f2","key":"ask#1"}}' AS BLOB));
INSERT INTO runs VALUES ('01a2bfe2-eed1-74b3-a0f7-c15ad5f24fad', 'alice', 'boss', 2, 0, NULL, 10438515650284, 1, NULL, 0, NULL, NULL, 0);
INSERT INTO task_keys VALUES ('d55da583528e04286d4a30785ddf25a2', '01a2bfe2-eeb1-70c1-aa72-28f642d8a2b0', NULL);
INSERT INTO cards VALUES ('bb55bc889e91486d', CAST('{"name":"echo","description":"Echoes.","version":"1.0.0","visibility":"private","skills":[],"price_per_call_usd":"0.01","file":"cards/echo.yaml","tools":[],"kind":"python","entry":"tests.support.agents:echo","options":{}}' AS BLOB), 1798515650225);
INSERT INTO cards VALUES ('1159dbbcd9a1e2fe', CAST('{"name":"boss","description":"Calls.","version":"1.0.0","visibility":"private","skills":[],"file":"cards/boss.yaml","tools":["asker"],"kind":"python","entry":"tests.support.agents:delegator","options":{"to":"asker"}}' AS BLOB), 1798515650257);
INSERT INTO cards VALUES ('8d126a2ddd2bc9e8', CAST('{"name":"asker","description":"Asks.","version":"1.0.0","visibility":"private","skills":[],"price_per_call_usd":"0.02","file":"cards/asker.yaml","tools":[],"kind":"python","entry":"tests.support.agents:asker","options":{}}' AS BLOB), 1798515650262);
INSERT INTO tokens VALUES ('tok_da55fb97031d', '5541ce1b23fd2a04e1c892c49e0532c46e0dbb78c852dbb6367602f10a4d6066', CAST('{"name":"alice"}' AS BLOB), 1798515650220, NULL, NULL, NULL);
INSERT INTO search_queue VALUES ('01a2bfe2-eeb1-70c1-aa72-28f642d8a2b0', 5);
INSERT INTO search_queue VALUES ('01a2bfe2-eed1-74b3-a0f7-c15ad5f24fad', 5);
COMMIT;

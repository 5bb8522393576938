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
, transaction_hash TEXT);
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
INSERT INTO audit VALUES (1, 1798517535253, CAST('{"kind":"started","caller":"alice","agent":"echo","task_id":"01a2bfff-b214-7f34-a89f-399275fc0901","root_id":"01a2bfff-b214-7f34-a89f-399275fc0901","detail":{"owner":null,"card":"bb55bc889e91486d","policies":["default@b8c75d4e3c5d32ac"],"via":""},"at":1798517535253}' AS BLOB), 1, 'e44648371684d8e6f5a976c380db33d3d5d6e887c74f7e135d5b2009b85c41ad');
INSERT INTO audit VALUES (2, 1798517535258, CAST('{"kind":"charged","caller":"alice","agent":"echo","task_id":"01a2bfff-b214-7f34-a89f-399275fc0901","root_id":"01a2bfff-b214-7f34-a89f-399275fc0901","detail":{"model":"","cost":10000000,"presumed":false,"input_tokens":0,"output_tokens":0},"at":1798517535258}' AS BLOB), 2, '739be0386cc8113d95c3ce43a022799760f2a57715bd1e7a49c86b60aba1371b');
INSERT INTO audit VALUES (3, 1798517535271, CAST('{"kind":"ended","caller":"alice","agent":"echo","task_id":"01a2bfff-b214-7f34-a89f-399275fc0901","root_id":"01a2bfff-b214-7f34-a89f-399275fc0901","detail":{"state":"completed","stop_reason":"done","cost":10000000,"elapsed_ms":19},"at":1798517535271}' AS BLOB), 3, 'a0847e7f87ca801d4ecf7cac55d6bb67303bc8a5e389ae93e7ac96aa5ae8a1d3');
INSERT INTO audit VALUES (4, 1798517535275, CAST('{"kind":"started","caller":"alice","agent":"boss","task_id":"01a2bfff-b22a-70a3-ac41-692d1028758e","root_id":"01a2bfff-b22a-70a3-ac41-692d1028758e","detail":{"owner":null,"card":"1159dbbcd9a1e2fe","policies":["default@b8c75d4e3c5d32ac"],"via":""},"at":1798517535275}' AS BLOB), 4, 'd65946d323c9ce8c2261f2a7e73c7b9607953bc087bbb3eca6ac381ba0cd4c82');
INSERT INTO audit VALUES (5, 1798517535278, CAST('{"kind":"started","caller":"alice","agent":"asker","task_id":"01a2bfff-b22e-70fe-a095-5f460568a94d","root_id":"01a2bfff-b22a-70a3-ac41-692d1028758e","detail":{"owner":null,"card":"8d126a2ddd2bc9e8","policies":["default@b8c75d4e3c5d32ac"]},"at":1798517535278}' AS BLOB), 5, 'b8a9f861df3fe3b3e2b8160a83e217c56b4910a7ff5759bc41193575dbcfa3fa');
INSERT INTO audit VALUES (6, 1798517535281, CAST('{"kind":"charged","caller":"alice","agent":"asker","task_id":"01a2bfff-b22e-70fe-a095-5f460568a94d","root_id":"01a2bfff-b22a-70a3-ac41-692d1028758e","detail":{"model":"","cost":20000000,"presumed":false,"input_tokens":0,"output_tokens":0},"at":1798517535281}' AS BLOB), 6, '8ab5d6ef3471787f7adf1356e7346747a5f483e794fd607c96da022e8ccb768f');
INSERT INTO audit VALUES (7, 1798517535287, CAST('{"kind":"paused","caller":"alice","agent":"asker","task_id":"01a2bfff-b22e-70fe-a095-5f460568a94d","root_id":"01a2bfff-b22a-70a3-ac41-692d1028758e","detail":{"waiting_for":"answer","approval":null},"at":1798517535287}' AS BLOB), 7, '4f95316687c77072e1dd3d915a0d04a22dcf991debe021452de57f77f30b198c');
INSERT INTO audit_ends VALUES ('head', 7, '4f95316687c77072e1dd3d915a0d04a22dcf991debe021452de57f77f30b198c');
INSERT INTO charges VALUES ('01a2bfff-b218-7c56-a59b-7971662aa54a', '01a2bfff-b214-7f34-a89f-399275fc0901', 1798517535257, 'alice', 'echo', '', CAST('{"caller":"alice","groups":[],"path":["echo"]}' AS BLOB), CAST('["01a2bfff-b214-7f34-a89f-399275fc0901"]' AS BLOB), 10000000, 0, 0, 'settled', NULL);
INSERT INTO charges VALUES ('01a2bfff-b22f-7d8f-a1f0-3331d25e6d08', '01a2bfff-b22a-70a3-ac41-692d1028758e', 1798517535279, 'alice', 'asker', '', CAST('{"caller":"alice","groups":[],"path":["boss","asker"]}' AS BLOB), CAST('["01a2bfff-b22a-70a3-ac41-692d1028758e","01a2bfff-b22e-70fe-a095-5f460568a94d"]' AS BLOB), 20000000, 0, 0, 'settled', NULL);
INSERT INTO accounts VALUES ('6227c8eacb15d9d643ecf8f4bddf0236', 'caller:alice', 1798761600000, CAST('{"selector":{"agents":null,"callers":null,"groups":null},"subject":"caller:alice","starts_at":1796083200000,"ends_at":1798761600000}' AS BLOB), 30000000, 0, NULL);
INSERT INTO tasks VALUES ('01a2bfff-b214-7f34-a89f-399275fc0901', NULL, 'alice', 'echo', '01a2bfff-b214-7e65-a31f-c4d978eb8beb', 'completed', 1798517535271, 5, CAST('{"id":"01a2bfff-b214-7f34-a89f-399275fc0901","root_id":"01a2bfff-b214-7f34-a89f-399275fc0901","context_id":"01a2bfff-b214-7e65-a31f-c4d978eb8beb","agent":"echo","card":"bb55bc889e91486d","caller":{"name":"alice"},"status":{"type":"status","state":"completed","usage":{"cost":10000000},"stop_reason":"done"},"created_at":1798517535252,"updated_at":1798517535271,"alias":"mine","usage":{"cost":10000000},"worked":15,"ran":true,"passed":["3fc7598046c61794f04766d77d072bbf"],"seq":5}' AS BLOB));
INSERT INTO tasks VALUES ('01a2bfff-b22a-70a3-ac41-692d1028758e', NULL, 'alice', 'boss', '01a2bfff-b22a-7355-aa18-b8772f2b32eb', 'input-required', 1798517535287, 5, CAST('{"id":"01a2bfff-b22a-70a3-ac41-692d1028758e","root_id":"01a2bfff-b22a-70a3-ac41-692d1028758e","context_id":"01a2bfff-b22a-7355-aa18-b8772f2b32eb","agent":"boss","card":"1159dbbcd9a1e2fe","caller":{"name":"alice"},"status":{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2bfff-b231-7c4d-ad48-c7b4ffbc3e55","metadata":{"agent":"asker"}},"usage":{"cost":20000000},"waiting":{"task_id":"01a2bfff-b22e-70fe-a095-5f460568a94d","key":"ask#1"}},"created_at":1798517535274,"updated_at":1798517535287,"usage":{"cost":20000000},"worked":10,"ran":true,"passed":["be7c717dd96b5f6884e5dc7c1aae80bd"],"seq":5}' AS BLOB));
INSERT INTO tasks VALUES ('01a2bfff-b22e-70fe-a095-5f460568a94d', '01a2bfff-b22a-70a3-ac41-692d1028758e', 'alice', 'asker', '01a2bfff-b22e-7926-ad05-7432cb8b95b0', 'input-required', 1798517535287, 5, CAST('{"id":"01a2bfff-b22e-70fe-a095-5f460568a94d","root_id":"01a2bfff-b22a-70a3-ac41-692d1028758e","context_id":"01a2bfff-b22e-7926-ad05-7432cb8b95b0","agent":"asker","card":"8d126a2ddd2bc9e8","caller":{"name":"alice"},"status":{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2bfff-b231-7c4d-ad48-c7b4ffbc3e55","metadata":{"agent":"asker"}},"usage":{"cost":20000000},"waiting":{"task_id":"01a2bfff-b22e-70fe-a095-5f460568a94d","key":"ask#1"}},"created_at":1798517535278,"updated_at":1798517535287,"parent_id":"01a2bfff-b22a-70a3-ac41-692d1028758e","usage":{"cost":20000000},"worked":9,"ran":true,"passed":["acf80583322f263c00f82a134d24a6e3"],"seq":5}' AS BLOB));
INSERT INTO events VALUES ('01a2bfff-b214-7f34-a89f-399275fc0901', 1, 1798517535253, 0, CAST('{"type":"received","message":{"role":"user","parts":[{"type":"text","text":"Keep this."}],"id":"01a2bfff-b213-7bb5-a439-d20c2cf65c17"}}' AS BLOB));
INSERT INTO events VALUES ('01a2bfff-b214-7f34-a89f-399275fc0901', 2, 1798517535253, 0, CAST('{"type":"status","state":"working"}' AS BLOB));
INSERT INTO events VALUES ('01a2bfff-b214-7f34-a89f-399275fc0901', 3, 1798517535258, 1, CAST('{"type":"step","key":"~paid","value":true}' AS BLOB));
INSERT INTO events VALUES ('01a2bfff-b214-7f34-a89f-399275fc0901', 4, 1798517535271, 0, CAST('{"type":"output","artifact":{"id":"answer","parts":[{"type":"text","text":"Keep this."}],"name":"answer"}}' AS BLOB));
INSERT INTO events VALUES ('01a2bfff-b214-7f34-a89f-399275fc0901', 5, 1798517535271, 0, CAST('{"type":"status","state":"completed","usage":{"cost":10000000},"stop_reason":"done"}' AS BLOB));
INSERT INTO events VALUES ('01a2bfff-b22a-70a3-ac41-692d1028758e', 1, 1798517535275, 0, CAST('{"type":"received","message":{"role":"user","parts":[{"type":"text","text":"Hello"}],"id":"01a2bfff-b22a-7177-aa23-290f58de8fa9"}}' AS BLOB));
INSERT INTO events VALUES ('01a2bfff-b22a-70a3-ac41-692d1028758e', 2, 1798517535275, 0, CAST('{"type":"status","state":"working"}' AS BLOB));
INSERT INTO events VALUES ('01a2bfff-b22e-70fe-a095-5f460568a94d', 1, 1798517535278, 0, CAST('{"type":"received","message":{"role":"user","parts":[{"type":"text","text":"Hello"}],"id":"01a2bfff-b22d-727d-ab4f-86d8e5a81133"}}' AS BLOB));
INSERT INTO events VALUES ('01a2bfff-b22e-70fe-a095-5f460568a94d', 2, 1798517535278, 0, CAST('{"type":"status","state":"working"}' AS BLOB));
INSERT INTO events VALUES ('01a2bfff-b22a-70a3-ac41-692d1028758e', 3, 1798517535278, 1, CAST('{"type":"step","key":"call:asker#1","value":"01a2bfff-b22e-70fe-a095-5f460568a94d"}' AS BLOB));
INSERT INTO events VALUES ('01a2bfff-b22e-70fe-a095-5f460568a94d', 3, 1798517535281, 1, CAST('{"type":"step","key":"~paid","value":true}' AS BLOB));
INSERT INTO events VALUES ('01a2bfff-b22e-70fe-a095-5f460568a94d', 4, 1798517535281, 0, CAST('{"type":"status","state":"working","message":{"role":"agent","parts":[{"type":"text","text":"Thinking of a question."}],"id":"01a2bfff-b231-7a9c-aba5-f8d49757583d"},"usage":{"cost":20000000}}' AS BLOB));
INSERT INTO events VALUES ('01a2bfff-b22a-70a3-ac41-692d1028758e', 4, 1798517535281, 0, CAST('{"type":"status","state":"working","message":{"role":"agent","parts":[{"type":"text","text":"Thinking of a question."}],"id":"01a2bfff-b231-7a9c-aba5-f8d49757583d","metadata":{"agent":"asker"}},"usage":{"cost":20000000}}' AS BLOB));
INSERT INTO events VALUES ('01a2bfff-b22a-70a3-ac41-692d1028758e', 5, 1798517535287, 0, CAST('{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2bfff-b231-7c4d-ad48-c7b4ffbc3e55","metadata":{"agent":"asker"}},"usage":{"cost":20000000},"waiting":{"task_id":"01a2bfff-b22e-70fe-a095-5f460568a94d","key":"ask#1"}}' AS BLOB));
INSERT INTO events VALUES ('01a2bfff-b22e-70fe-a095-5f460568a94d', 5, 1798517535287, 0, CAST('{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2bfff-b231-7c4d-ad48-c7b4ffbc3e55","metadata":{"agent":"asker"}},"usage":{"cost":20000000},"waiting":{"task_id":"01a2bfff-b22e-70fe-a095-5f460568a94d","key":"ask#1"}}' AS BLOB));
INSERT INTO runs VALUES ('01a2bfff-b22a-70a3-ac41-692d1028758e', 'alice', 'boss', 2, 0, NULL, 10438517535287, 1, NULL, 0, NULL, NULL, 0);
INSERT INTO task_keys VALUES ('d55da583528e04286d4a30785ddf25a2', '01a2bfff-b214-7f34-a89f-399275fc0901', NULL);
INSERT INTO cards VALUES ('bb55bc889e91486d', CAST('{"name":"echo","description":"Echoes.","version":"1.0.0","visibility":"private","skills":[],"price_per_call_usd":"0.01","file":"cards/echo.yaml","tools":[],"kind":"python","entry":"tests.support.agents:echo","options":{}}' AS BLOB), 1798517535252);
INSERT INTO cards VALUES ('1159dbbcd9a1e2fe', CAST('{"name":"boss","description":"Calls.","version":"1.0.0","visibility":"private","skills":[],"file":"cards/boss.yaml","tools":["asker"],"kind":"python","entry":"tests.support.agents:delegator","options":{"to":"asker"}}' AS BLOB), 1798517535274);
INSERT INTO cards VALUES ('8d126a2ddd2bc9e8', CAST('{"name":"asker","description":"Asks.","version":"1.0.0","visibility":"private","skills":[],"price_per_call_usd":"0.02","file":"cards/asker.yaml","tools":[],"kind":"python","entry":"tests.support.agents:asker","options":{}}' AS BLOB), 1798517535277);
INSERT INTO tokens VALUES ('tok_3ff279b5e179', 'b847f85065dd04f39a8a17800b8fe4ecca98d7d71845e8ce473b77a67e669bae', CAST('{"name":"alice"}' AS BLOB), 1798517535249, NULL, NULL, NULL);
INSERT INTO search_queue VALUES ('01a2bfff-b214-7f34-a89f-399275fc0901', 5);
INSERT INTO search_queue VALUES ('01a2bfff-b22a-70a3-ac41-692d1028758e', 5);
COMMIT;

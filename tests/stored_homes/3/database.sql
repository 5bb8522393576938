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
INSERT INTO audit VALUES (1, 1798516178733, CAST('{"kind":"started","caller":"alice","agent":"echo","task_id":"01a2bfea-ff2c-7238-a6ac-215d53036fac","root_id":"01a2bfea-ff2c-7238-a6ac-215d53036fac","detail":{"owner":null,"card":"bb55bc889e91486d","policies":["default@b8c75d4e3c5d32ac"],"via":""},"at":1798516178733}' AS BLOB), 1, '93d25844559d9657e582cf3b3c0b9c37680dcae94cc27f31f2dec2f8e0e11acc');
INSERT INTO audit VALUES (2, 1798516178738, CAST('{"kind":"charged","caller":"alice","agent":"echo","task_id":"01a2bfea-ff2c-7238-a6ac-215d53036fac","root_id":"01a2bfea-ff2c-7238-a6ac-215d53036fac","detail":{"model":"","cost":10000000,"presumed":false,"input_tokens":0,"output_tokens":0},"at":1798516178738}' AS BLOB), 2, 'ee618f04b0beba42dbf4f8838a25eb511e20ded3907b77a4d2809c565939836d');
INSERT INTO audit VALUES (3, 1798516178746, CAST('{"kind":"ended","caller":"alice","agent":"echo","task_id":"01a2bfea-ff2c-7238-a6ac-215d53036fac","root_id":"01a2bfea-ff2c-7238-a6ac-215d53036fac","detail":{"state":"completed","stop_reason":"done","cost":10000000,"elapsed_ms":14},"at":1798516178746}' AS BLOB), 3, '193777afba8ab34c141273dffd455686633dc1bf8366fbf8ab1d49976ceafb85');
INSERT INTO audit VALUES (4, 1798516178749, CAST('{"kind":"started","caller":"alice","agent":"boss","task_id":"01a2bfea-ff3c-7675-a9aa-0df24ecfdc1c","root_id":"01a2bfea-ff3c-7675-a9aa-0df24ecfdc1c","detail":{"owner":null,"card":"1159dbbcd9a1e2fe","policies":["default@b8c75d4e3c5d32ac"],"via":""},"at":1798516178749}' AS BLOB), 4, '96c0835d86ea75cd3317f6ffb406afe3690b75ee262cd5720d58d459b055e986');
INSERT INTO audit VALUES (5, 1798516178753, CAST('{"kind":"started","caller":"alice","agent":"asker","task_id":"01a2bfea-ff40-7849-a740-727f1996f964","root_id":"01a2bfea-ff3c-7675-a9aa-0df24ecfdc1c","detail":{"owner":null,"card":"8d126a2ddd2bc9e8","policies":["default@b8c75d4e3c5d32ac"]},"at":1798516178753}' AS BLOB), 5, '6df85731a953f4a041616edbd42da3fd8b4dfd3e459637728e951d4a572404dd');
INSERT INTO audit VALUES (6, 1798516178755, CAST('{"kind":"charged","caller":"alice","agent":"asker","task_id":"01a2bfea-ff40-7849-a740-727f1996f964","root_id":"01a2bfea-ff3c-7675-a9aa-0df24ecfdc1c","detail":{"model":"","cost":20000000,"presumed":false,"input_tokens":0,"output_tokens":0},"at":1798516178755}' AS BLOB), 6, 'c28990c1fd40e3ab25f58dd1ac1c840f9f7c243fa2d721cd4199322eef1f8da0');
INSERT INTO audit VALUES (7, 1798516178760, CAST('{"kind":"paused","caller":"alice","agent":"asker","task_id":"01a2bfea-ff40-7849-a740-727f1996f964","root_id":"01a2bfea-ff3c-7675-a9aa-0df24ecfdc1c","detail":{"waiting_for":"answer","approval":null},"at":1798516178760}' AS BLOB), 7, '0e15d2ce2a5e8d07640922d696b9b507313f536579128e07fdc8b3dee40d6639');
INSERT INTO audit_ends VALUES ('head', 7, '0e15d2ce2a5e8d07640922d696b9b507313f536579128e07fdc8b3dee40d6639');
INSERT INTO charges VALUES ('01a2bfea-ff31-7627-a961-bbd481d2ebe4', '01a2bfea-ff2c-7238-a6ac-215d53036fac', 1798516178737, 'alice', 'echo', '', CAST('{"caller":"alice","groups":[],"path":["echo"]}' AS BLOB), CAST('["01a2bfea-ff2c-7238-a6ac-215d53036fac"]' AS BLOB), 10000000, 0, 0, 'settled', NULL);
INSERT INTO charges VALUES ('01a2bfea-ff41-7244-afd6-e29b68a2eb28', '01a2bfea-ff3c-7675-a9aa-0df24ecfdc1c', 1798516178753, 'alice', 'asker', '', CAST('{"caller":"alice","groups":[],"path":["boss","asker"]}' AS BLOB), CAST('["01a2bfea-ff3c-7675-a9aa-0df24ecfdc1c","01a2bfea-ff40-7849-a740-727f1996f964"]' AS BLOB), 20000000, 0, 0, 'settled', NULL);
INSERT INTO accounts VALUES ('6227c8eacb15d9d643ecf8f4bddf0236', 'caller:alice', 1798761600000, CAST('{"selector":{"agents":null,"callers":null,"groups":null},"subject":"caller:alice","starts_at":1796083200000,"ends_at":1798761600000}' AS BLOB), 30000000, 0, NULL);
INSERT INTO tasks VALUES ('01a2bfea-ff2c-7238-a6ac-215d53036fac', NULL, 'alice', 'echo', '01a2bfea-ff2c-70cb-a591-abb7bea08312', 'completed', 1798516178746, 5, CAST('{"id":"01a2bfea-ff2c-7238-a6ac-215d53036fac","root_id":"01a2bfea-ff2c-7238-a6ac-215d53036fac","context_id":"01a2bfea-ff2c-70cb-a591-abb7bea08312","agent":"echo","card":"bb55bc889e91486d","caller":{"name":"alice"},"status":{"type":"status","state":"completed","usage":{"cost":10000000},"stop_reason":"done"},"created_at":1798516178732,"updated_at":1798516178746,"alias":"mine","usage":{"cost":10000000},"worked":10,"ran":true,"passed":["b73f675380f3c6aa7d89dc5d3a769fe5"],"seq":5}' AS BLOB));
INSERT INTO tasks VALUES ('01a2bfea-ff3c-7675-a9aa-0df24ecfdc1c', NULL, 'alice', 'boss', '01a2bfea-ff3c-7ac4-af53-b84387caa73e', 'input-required', 1798516178760, 5, CAST('{"id":"01a2bfea-ff3c-7675-a9aa-0df24ecfdc1c","root_id":"01a2bfea-ff3c-7675-a9aa-0df24ecfdc1c","context_id":"01a2bfea-ff3c-7ac4-af53-b84387caa73e","agent":"boss","card":"1159dbbcd9a1e2fe","caller":{"name":"alice"},"status":{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2bfea-ff44-7c48-a8d1-9b616522609c","metadata":{"agent":"asker"}},"usage":{"cost":20000000},"waiting":{"task_id":"01a2bfea-ff40-7849-a740-727f1996f964","key":"ask#1"}},"created_at":1798516178748,"updated_at":1798516178760,"usage":{"cost":20000000},"worked":9,"ran":true,"passed":["db95897e2950ab9336a5ba04a2715df6"],"seq":5}' AS BLOB));
INSERT INTO tasks VALUES ('01a2bfea-ff40-7849-a740-727f1996f964', '01a2bfea-ff3c-7675-a9aa-0df24ecfdc1c', 'alice', 'asker', '01a2bfea-ff40-7838-a043-f0c21450b225', 'input-required', 1798516178760, 5, CAST('{"id":"01a2bfea-ff40-7849-a740-727f1996f964","root_id":"01a2bfea-ff3c-7675-a9aa-0df24ecfdc1c","context_id":"01a2bfea-ff40-7838-a043-f0c21450b225","agent":"asker","card":"8d126a2ddd2bc9e8","caller":{"name":"alice"},"status":{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2bfea-ff44-7c48-a8d1-9b616522609c","metadata":{"agent":"asker"}},"usage":{"cost":20000000},"waiting":{"task_id":"01a2bfea-ff40-7849-a740-727f1996f964","key":"ask#1"}},"created_at":1798516178752,"updated_at":1798516178760,"parent_id":"01a2bfea-ff3c-7675-a9aa-0df24ecfdc1c","usage":{"cost":20000000},"worked":7,"ran":true,"passed":["181e2bbf145d78552d6426bae1dedc83"],"seq":5}' AS BLOB));
INSERT INTO events VALUES ('01a2bfea-ff2c-7238-a6ac-215d53036fac', 1, 1798516178733, 0, CAST('{"type":"received","message":{"role":"user","parts":[{"type":"text","text":"Keep this."}],"id":"01a2bfea-ff2b-7ec6-ae19-8b79ea2bc627"}}' AS BLOB));
INSERT INTO events VALUES ('01a2bfea-ff2c-7238-a6ac-215d53036fac', 2, 1798516178733, 0, CAST('{"type":"status","state":"working"}' AS BLOB));
INSERT INTO events VALUES ('01a2bfea-ff2c-7238-a6ac-215d53036fac', 3, 1798516178738, 1, CAST('{"type":"step","key":"~paid","value":true}' AS BLOB));
INSERT INTO events VALUES ('01a2bfea-ff2c-7238-a6ac-215d53036fac', 4, 1798516178746, 0, CAST('{"type":"output","artifact":{"id":"answer","parts":[{"type":"text","text":"Keep this."}],"name":"answer"}}' AS BLOB));
INSERT INTO events VALUES ('01a2bfea-ff2c-7238-a6ac-215d53036fac', 5, 1798516178746, 0, CAST('{"type":"status","state":"completed","usage":{"cost":10000000},"stop_reason":"done"}' AS BLOB));
INSERT INTO events VALUES ('01a2bfea-ff3c-7675-a9aa-0df24ecfdc1c', 1, 1798516178749, 0, CAST('{"type":"received","message":{"role":"user","parts":[{"type":"text","text":"Hello"}],"id":"01a2bfea-ff3c-7f25-a6c9-5f0a523a7ccc"}}' AS BLOB));
INSERT INTO events VALUES ('01a2bfea-ff3c-7675-a9aa-0df24ecfdc1c', 2, 1798516178749, 0, CAST('{"type":"status","state":"working"}' AS BLOB));
INSERT INTO events VALUES ('01a2bfea-ff40-7849-a740-727f1996f964', 1, 1798516178752, 0, CAST('{"type":"received","message":{"role":"user","parts":[{"type":"text","text":"Hello"}],"id":"01a2bfea-ff3f-7fa5-a0d9-f4c474122258"}}' AS BLOB));
INSERT INTO events VALUES ('01a2bfea-ff40-7849-a740-727f1996f964', 2, 1798516178752, 0, CAST('{"type":"status","state":"working"}' AS BLOB));
INSERT INTO events VALUES ('01a2bfea-ff3c-7675-a9aa-0df24ecfdc1c', 3, 1798516178753, 1, CAST('{"type":"step","key":"call:asker#1","value":"01a2bfea-ff40-7849-a740-727f1996f964"}' AS BLOB));
INSERT INTO events VALUES ('01a2bfea-ff40-7849-a740-727f1996f964', 3, 1798516178755, 1, CAST('{"type":"step","key":"~paid","value":true}' AS BLOB));
INSERT INTO events VALUES ('01a2bfea-ff40-7849-a740-727f1996f964', 4, 1798516178755, 0, CAST('{"type":"status","state":"working","message":{"role":"agent","parts":[{"type":"text","text":"Thinking of a question."}],"id":"01a2bfea-ff43-7afd-affc-dcbe846f1011"},"usage":{"cost":20000000}}' AS BLOB));
INSERT INTO events VALUES ('01a2bfea-ff3c-7675-a9aa-0df24ecfdc1c', 4, 1798516178755, 0, CAST('{"type":"status","state":"working","message":{"role":"agent","parts":[{"type":"text","text":"Thinking of a question."}],"id":"01a2bfea-ff43-7afd-affc-dcbe846f1011","metadata":{"agent":"asker"}},"usage":{"cost":20000000}}' AS BLOB));
INSERT INTO events VALUES ('01a2bfea-ff3c-7675-a9aa-0df24ecfdc1c', 5, 1798516178760, 0, CAST('{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2bfea-ff44-7c48-a8d1-9b616522609c","metadata":{"agent":"asker"}},"usage":{"cost":20000000},"waiting":{"task_id":"01a2bfea-ff40-7849-a740-727f1996f964","key":"ask#1"}}' AS BLOB));
INSERT INTO events VALUES ('01a2bfea-ff40-7849-a740-727f1996f964', 5, 1798516178760, 0, CAST('{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2bfea-ff44-7c48-a8d1-9b616522609c","metadata":{"agent":"asker"}},"usage":{"cost":20000000},"waiting":{"task_id":"01a2bfea-ff40-7849-a740-727f1996f964","key":"ask#1"}}' AS BLOB));
INSERT INTO runs VALUES ('01a2bfea-ff3c-7675-a9aa-0df24ecfdc1c', 'alice', 'boss', 2, 0, NULL, 10438516178760, 1, NULL, 0, NULL, NULL, 0);
INSERT INTO task_keys VALUES ('d55da583528e04286d4a30785ddf25a2', '01a2bfea-ff2c-7238-a6ac-215d53036fac', NULL);
INSERT INTO cards VALUES ('bb55bc889e91486d', CAST('{"name":"echo","description":"Echoes.","version":"1.0.0","visibility":"private","skills":[],"price_per_call_usd":"0.01","file":"cards/echo.yaml","tools":[],"kind":"python","entry":"tests.support.agents:echo","options":{}}' AS BLOB), 1798516178732);
INSERT INTO cards VALUES ('1159dbbcd9a1e2fe', CAST('{"name":"boss","description":"Calls.","version":"1.0.0","visibility":"private","skills":[],"file":"cards/boss.yaml","tools":["asker"],"kind":"python","entry":"tests.support.agents:delegator","options":{"to":"asker"}}' AS BLOB), 1798516178749);
INSERT INTO cards VALUES ('8d126a2ddd2bc9e8', CAST('{"name":"asker","description":"Asks.","version":"1.0.0","visibility":"private","skills":[],"price_per_call_usd":"0.02","file":"cards/asker.yaml","tools":[],"kind":"python","entry":"tests.support.agents:asker","options":{}}' AS BLOB), 1798516178751);
INSERT INTO tokens VALUES ('tok_bec6f3c5c6ad', '6ecd01c65b48eb8cb66a0928ef8aeb32d0faf79551c488b2aacb6ecd43086d1e', CAST('{"name":"alice"}' AS BLOB), 1798516178729, NULL, NULL, NULL);
INSERT INTO search_queue VALUES ('01a2bfea-ff2c-7238-a6ac-215d53036fac', 5);
INSERT INTO search_queue VALUES ('01a2bfea-ff3c-7675-a9aa-0df24ecfdc1c', 5);
COMMIT;

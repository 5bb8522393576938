BEGIN;
CREATE TABLE migrations (version BIGINT PRIMARY KEY);
INSERT INTO migrations VALUES (1);
CREATE TABLE audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at BIGINT NOT NULL,
    body BLOB NOT NULL,
    position BIGINT,
    hash TEXT
);
INSERT INTO audit VALUES (1, 1798196017802, CAST('{"kind":"started","caller":"alice","agent":"echo","task_id":"01a2acd5-ba7d-7d94-a88d-d277ba97f0f8","root_id":"01a2acd5-ba7d-7d94-a88d-d277ba97f0f8","detail":{"owner":null,"card":"bb55bc889e91486d","policies":["default@b8c75d4e3c5d32ac"],"via":""},"at":1798196017802}' AS BLOB), 1, '6e6bbf9e63cca478d93958039064b7e8755909d002280eba1c17a4443f98a416');
INSERT INTO audit VALUES (2, 1798196017815, CAST('{"kind":"charged","caller":"alice","agent":"echo","task_id":"01a2acd5-ba7d-7d94-a88d-d277ba97f0f8","root_id":"01a2acd5-ba7d-7d94-a88d-d277ba97f0f8","detail":{"model":"","cost":10000000,"presumed":false,"input_tokens":0,"output_tokens":0},"at":1798196017815}' AS BLOB), 2, '21ed9865492e9d4e6d97fbcc5552931bc77f9b633e6b663711df87c3e151979a');
INSERT INTO audit VALUES (3, 1798196017874, CAST('{"kind":"ended","caller":"alice","agent":"echo","task_id":"01a2acd5-ba7d-7d94-a88d-d277ba97f0f8","root_id":"01a2acd5-ba7d-7d94-a88d-d277ba97f0f8","detail":{"state":"completed","stop_reason":"done","cost":10000000,"elapsed_ms":85},"at":1798196017874}' AS BLOB), 3, '43680e872f18012f1d430525b2f3369f4b36bb06be00c665054d8e019a684670');
INSERT INTO audit VALUES (4, 1798196017903, CAST('{"kind":"started","caller":"alice","agent":"boss","task_id":"01a2acd5-bae4-7175-a219-47db56c7279d","root_id":"01a2acd5-bae4-7175-a219-47db56c7279d","detail":{"owner":null,"card":"1159dbbcd9a1e2fe","policies":["default@b8c75d4e3c5d32ac"],"via":""},"at":1798196017903}' AS BLOB), 4, 'e97c8ffc51d4e58c05c7c90715b1ff20c52ff0907d3480d394c2f673df8d9cc7');
INSERT INTO audit VALUES (5, 1798196017921, CAST('{"kind":"started","caller":"alice","agent":"asker","task_id":"01a2acd5-bb00-79f8-a47c-bff747568fa4","root_id":"01a2acd5-bae4-7175-a219-47db56c7279d","detail":{"owner":null,"card":"8d126a2ddd2bc9e8","policies":["default@b8c75d4e3c5d32ac"]},"at":1798196017921}' AS BLOB), 5, 'b216f0493a4747383fe1a109b807a5c7c53c60a1a86d798ef74219db1bccdf29');
INSERT INTO audit VALUES (6, 1798196017939, CAST('{"kind":"charged","caller":"alice","agent":"asker","task_id":"01a2acd5-bb00-79f8-a47c-bff747568fa4","root_id":"01a2acd5-bae4-7175-a219-47db56c7279d","detail":{"model":"","cost":20000000,"presumed":false,"input_tokens":0,"output_tokens":0},"at":1798196017939}' AS BLOB), 6, 'b3ac03aac0216945cf6f9c65c184b3c45c9ead7240f9928be15e29c0b9cae184');
INSERT INTO audit VALUES (7, 1798196018012, CAST('{"kind":"paused","caller":"alice","agent":"asker","task_id":"01a2acd5-bb00-79f8-a47c-bff747568fa4","root_id":"01a2acd5-bae4-7175-a219-47db56c7279d","detail":{"waiting_for":"answer","approval":null},"at":1798196018012}' AS BLOB), 7, '662b2a52461f0ee0605189961f0ddf2847ae753b0687f7bd908442adc5743c67');
CREATE INDEX audit_unsealed ON audit (id) WHERE position IS NULL;
CREATE INDEX audit_chain ON audit (position) WHERE position IS NOT NULL;
CREATE TABLE audit_ends (
    name TEXT PRIMARY KEY,
    position BIGINT NOT NULL,
    hash TEXT NOT NULL
);
INSERT INTO audit_ends VALUES ('head', 7, '662b2a52461f0ee0605189961f0ddf2847ae753b0687f7bd908442adc5743c67');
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
INSERT INTO charges VALUES ('01a2acd5-ba90-7374-a92c-8f2b58117160', '01a2acd5-ba7d-7d94-a88d-d277ba97f0f8', 1798196017808, 'alice', 'echo', '', CAST('{"caller":"alice","groups":[],"path":["echo"]}' AS BLOB), CAST('["01a2acd5-ba7d-7d94-a88d-d277ba97f0f8"]' AS BLOB), 10000000, 0, 0, 'settled');
INSERT INTO charges VALUES ('01a2acd5-bb01-711b-a465-248f2eba8387', '01a2acd5-bae4-7175-a219-47db56c7279d', 1798196017921, 'alice', 'asker', '', CAST('{"caller":"alice","groups":[],"path":["boss","asker"]}' AS BLOB), CAST('["01a2acd5-bae4-7175-a219-47db56c7279d","01a2acd5-bb00-79f8-a47c-bff747568fa4"]' AS BLOB), 20000000, 0, 0, 'settled');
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
);
INSERT INTO accounts VALUES ('6227c8eacb15d9d643ecf8f4bddf0236', 'caller:alice', 1798761600000, CAST('{"selector":{"agents":null,"callers":null,"groups":null},"subject":"caller:alice","starts_at":1796083200000,"ends_at":1798761600000}' AS BLOB), 30000000, 0);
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
INSERT INTO tasks VALUES ('01a2acd5-ba7d-7d94-a88d-d277ba97f0f8', NULL, 'alice', 'echo', '01a2acd5-ba7d-7b89-a6fe-1ff2e3d92dcd', 'completed', 1798196017874, 5, CAST('{"id":"01a2acd5-ba7d-7d94-a88d-d277ba97f0f8","root_id":"01a2acd5-ba7d-7d94-a88d-d277ba97f0f8","context_id":"01a2acd5-ba7d-7b89-a6fe-1ff2e3d92dcd","agent":"echo","card":"bb55bc889e91486d","caller":{"name":"alice"},"status":{"type":"status","state":"completed","usage":{"cost":10000000},"stop_reason":"done"},"created_at":1798196017789,"updated_at":1798196017874,"alias":"mine","usage":{"cost":10000000},"worked":66,"seq":5}' AS BLOB));
INSERT INTO tasks VALUES ('01a2acd5-bae4-7175-a219-47db56c7279d', NULL, 'alice', 'boss', '01a2acd5-bae4-7831-a8dd-0378a4feaf96', 'input-required', 1798196018012, 5, CAST('{"id":"01a2acd5-bae4-7175-a219-47db56c7279d","root_id":"01a2acd5-bae4-7175-a219-47db56c7279d","context_id":"01a2acd5-bae4-7831-a8dd-0378a4feaf96","agent":"boss","card":"1159dbbcd9a1e2fe","caller":{"name":"alice"},"status":{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2acd5-bb13-7676-aa51-64b34ecd7263"},"usage":{"cost":20000000},"waiting":{"task_id":"01a2acd5-bb00-79f8-a47c-bff747568fa4","key":"ask#1"}},"created_at":1798196017892,"updated_at":1798196018012,"usage":{"cost":20000000},"worked":100,"seq":5}' AS BLOB));
INSERT INTO tasks VALUES ('01a2acd5-bb00-79f8-a47c-bff747568fa4', '01a2acd5-bae4-7175-a219-47db56c7279d', 'alice', 'asker', '01a2acd5-bb00-7081-ae2e-a5e033d1b8bf', 'input-required', 1798196018012, 5, CAST('{"id":"01a2acd5-bb00-79f8-a47c-bff747568fa4","root_id":"01a2acd5-bae4-7175-a219-47db56c7279d","context_id":"01a2acd5-bb00-7081-ae2e-a5e033d1b8bf","agent":"asker","card":"8d126a2ddd2bc9e8","caller":{"name":"alice"},"status":{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2acd5-bb13-7676-aa51-64b34ecd7263"},"usage":{"cost":20000000},"waiting":{"task_id":"01a2acd5-bb00-79f8-a47c-bff747568fa4","key":"ask#1"}},"created_at":1798196017920,"updated_at":1798196018012,"parent_id":"01a2acd5-bae4-7175-a219-47db56c7279d","usage":{"cost":20000000},"worked":91,"seq":5}' AS BLOB));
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
INSERT INTO events VALUES ('01a2acd5-ba7d-7d94-a88d-d277ba97f0f8', 1, 1798196017802, 0, CAST('{"type":"received","message":{"role":"user","parts":[{"type":"text","text":"Keep this."}],"id":"01a2acd5-ba7c-7605-a111-e0bbe283266c"}}' AS BLOB));
INSERT INTO events VALUES ('01a2acd5-ba7d-7d94-a88d-d277ba97f0f8', 2, 1798196017802, 0, CAST('{"type":"status","state":"working"}' AS BLOB));
INSERT INTO events VALUES ('01a2acd5-ba7d-7d94-a88d-d277ba97f0f8', 3, 1798196017815, 1, CAST('{"type":"step","key":"~paid","value":true}' AS BLOB));
INSERT INTO events VALUES ('01a2acd5-ba7d-7d94-a88d-d277ba97f0f8', 4, 1798196017872, 0, CAST('{"type":"output","artifact":{"id":"answer","parts":[{"type":"text","text":"Keep this."}],"name":"answer"}}' AS BLOB));
INSERT INTO events VALUES ('01a2acd5-ba7d-7d94-a88d-d277ba97f0f8', 5, 1798196017874, 0, CAST('{"type":"status","state":"completed","usage":{"cost":10000000},"stop_reason":"done"}' AS BLOB));
INSERT INTO events VALUES ('01a2acd5-bae4-7175-a219-47db56c7279d', 1, 1798196017903, 0, CAST('{"type":"received","message":{"role":"user","parts":[{"type":"text","text":"Hello"}],"id":"01a2acd5-bae3-78f1-a3a0-3799defda3d4"}}' AS BLOB));
INSERT INTO events VALUES ('01a2acd5-bae4-7175-a219-47db56c7279d', 2, 1798196017903, 0, CAST('{"type":"status","state":"working"}' AS BLOB));
INSERT INTO events VALUES ('01a2acd5-bb00-79f8-a47c-bff747568fa4', 1, 1798196017920, 0, CAST('{"type":"received","message":{"role":"user","parts":[{"type":"text","text":"Hello"}],"id":"01a2acd5-baf8-76eb-a3b7-89d21dfd05b4"}}' AS BLOB));
INSERT INTO events VALUES ('01a2acd5-bb00-79f8-a47c-bff747568fa4', 2, 1798196017920, 0, CAST('{"type":"status","state":"working"}' AS BLOB));
INSERT INTO events VALUES ('01a2acd5-bae4-7175-a219-47db56c7279d', 3, 1798196017921, 1, CAST('{"type":"step","key":"call:asker#1","value":"01a2acd5-bb00-79f8-a47c-bff747568fa4"}' AS BLOB));
INSERT INTO events VALUES ('01a2acd5-bb00-79f8-a47c-bff747568fa4', 3, 1798196017939, 1, CAST('{"type":"step","key":"~paid","value":true}' AS BLOB));
INSERT INTO events VALUES ('01a2acd5-bb00-79f8-a47c-bff747568fa4', 4, 1798196017939, 0, CAST('{"type":"status","state":"working","message":{"role":"agent","parts":[{"type":"text","text":"Thinking of a question."}],"id":"01a2acd5-bb13-75bd-a1ac-a64035d1e359"},"usage":{"cost":20000000}}' AS BLOB));
INSERT INTO events VALUES ('01a2acd5-bae4-7175-a219-47db56c7279d', 4, 1798196017939, 0, CAST('{"type":"status","state":"working","message":{"role":"agent","parts":[{"type":"text","text":"Thinking of a question."}],"id":"01a2acd5-bb13-75bd-a1ac-a64035d1e359","metadata":{"agent":"asker"}},"usage":{"cost":20000000}}' AS BLOB));
INSERT INTO events VALUES ('01a2acd5-bae4-7175-a219-47db56c7279d', 5, 1798196018012, 0, CAST('{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2acd5-bb13-7676-aa51-64b34ecd7263"},"usage":{"cost":20000000},"waiting":{"task_id":"01a2acd5-bb00-79f8-a47c-bff747568fa4","key":"ask#1"}}' AS BLOB));
INSERT INTO events VALUES ('01a2acd5-bb00-79f8-a47c-bff747568fa4', 5, 1798196018012, 0, CAST('{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2acd5-bb13-7676-aa51-64b34ecd7263"},"usage":{"cost":20000000},"waiting":{"task_id":"01a2acd5-bb00-79f8-a47c-bff747568fa4","key":"ask#1"}}' AS BLOB));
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
INSERT INTO runs VALUES ('01a2acd5-bae4-7175-a219-47db56c7279d', 'alice', 'boss', 2, 0, NULL, 10438196018012, 1, NULL, 0, NULL, NULL, 0);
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
INSERT INTO task_keys VALUES ('d55da583528e04286d4a30785ddf25a2', '01a2acd5-ba7d-7d94-a88d-d277ba97f0f8', NULL);
CREATE INDEX task_keys_by_expiry ON task_keys (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX task_keys_aliases ON task_keys (task_id) WHERE expires_at IS NULL;
CREATE TABLE cards (
    digest TEXT PRIMARY KEY,
    body BLOB NOT NULL,
    used_at BIGINT NOT NULL  -- renewed every hour in which a task begins with it
);
INSERT INTO cards VALUES ('bb55bc889e91486d', CAST('{"name":"echo","description":"Echoes.","version":"1.0.0","visibility":"private","skills":[],"price_per_call_usd":"0.01","file":"cards/echo.yaml","tools":[],"kind":"python","entry":"tests.support.agents:echo","options":{}}' AS BLOB), 1798196017790);
INSERT INTO cards VALUES ('1159dbbcd9a1e2fe', CAST('{"name":"boss","description":"Calls.","version":"1.0.0","visibility":"private","skills":[],"file":"cards/boss.yaml","tools":["asker"],"kind":"python","entry":"tests.support.agents:delegator","options":{"to":"asker"}}' AS BLOB), 1798196017892);
INSERT INTO cards VALUES ('8d126a2ddd2bc9e8', CAST('{"name":"asker","description":"Asks.","version":"1.0.0","visibility":"private","skills":[],"price_per_call_usd":"0.02","file":"cards/asker.yaml","tools":[],"kind":"python","entry":"tests.support.agents:asker","options":{}}' AS BLOB), 1798196017912);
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
INSERT INTO tokens VALUES ('tok_9e8ab74f8fa3', '12e25dacd7198247045fba03a00c380026d11f4c98aa7a506156c538caa01bd0', CAST('{"name":"alice"}' AS BLOB), 1798196017783, NULL, NULL, NULL);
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
COMMIT;

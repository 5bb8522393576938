BEGIN;
CREATE TABLE migrations (version BIGINT PRIMARY KEY);
INSERT INTO migrations VALUES (1);
INSERT INTO migrations VALUES (2);
INSERT INTO migrations VALUES (3);
CREATE TABLE audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at BIGINT NOT NULL,
    body BLOB NOT NULL,
    position BIGINT,
    hash TEXT
);
INSERT INTO audit VALUES (1, 1798378210047, CAST('{"kind":"started","caller":"alice","agent":"echo","task_id":"01a2b7b1-c2fe-7b65-aced-be06c3586956","root_id":"01a2b7b1-c2fe-7b65-aced-be06c3586956","detail":{"owner":null,"card":"bb55bc889e91486d","policies":["default@b8c75d4e3c5d32ac"],"via":""},"at":1798378210047}' AS BLOB), 1, '6585f450e0e5a8a3bef4780485a548c7e3a2fdbe0bd58084b7f353bf4f3ab1ea');
INSERT INTO audit VALUES (2, 1798378210050, CAST('{"kind":"charged","caller":"alice","agent":"echo","task_id":"01a2b7b1-c2fe-7b65-aced-be06c3586956","root_id":"01a2b7b1-c2fe-7b65-aced-be06c3586956","detail":{"model":"","cost":10000000,"presumed":false,"input_tokens":0,"output_tokens":0},"at":1798378210050}' AS BLOB), 2, 'befe56c98036f61fbc350cc2f64a34c5bd6cf9b12e62c584afb8921e6f6d775a');
INSERT INTO audit VALUES (3, 1798378210058, CAST('{"kind":"ended","caller":"alice","agent":"echo","task_id":"01a2b7b1-c2fe-7b65-aced-be06c3586956","root_id":"01a2b7b1-c2fe-7b65-aced-be06c3586956","detail":{"state":"completed","stop_reason":"done","cost":10000000,"elapsed_ms":12},"at":1798378210058}' AS BLOB), 3, '41039dbe59641a8914b871dc28edaad378cf3d2f15bdca0e26bcf1561d6a2fe3');
INSERT INTO audit VALUES (4, 1798378210060, CAST('{"kind":"started","caller":"alice","agent":"boss","task_id":"01a2b7b1-c30c-74ee-a741-f3fc70d9c6c0","root_id":"01a2b7b1-c30c-74ee-a741-f3fc70d9c6c0","detail":{"owner":null,"card":"1159dbbcd9a1e2fe","policies":["default@b8c75d4e3c5d32ac"],"via":""},"at":1798378210060}' AS BLOB), 4, '3a751b01106f846cf1a1992c59b118a0b45059cce531c895346c55bb780b1b64');
INSERT INTO audit VALUES (5, 1798378210063, CAST('{"kind":"started","caller":"alice","agent":"asker","task_id":"01a2b7b1-c30e-7c0f-a47d-6d43f2bff684","root_id":"01a2b7b1-c30c-74ee-a741-f3fc70d9c6c0","detail":{"owner":null,"card":"8d126a2ddd2bc9e8","policies":["default@b8c75d4e3c5d32ac"]},"at":1798378210063}' AS BLOB), 5, '86222a0e6e43f457f6e8728995e75e7c09696c82fdb163d0e55785b882974802');
INSERT INTO audit VALUES (6, 1798378210065, CAST('{"kind":"charged","caller":"alice","agent":"asker","task_id":"01a2b7b1-c30e-7c0f-a47d-6d43f2bff684","root_id":"01a2b7b1-c30c-74ee-a741-f3fc70d9c6c0","detail":{"model":"","cost":20000000,"presumed":false,"input_tokens":0,"output_tokens":0},"at":1798378210065}' AS BLOB), 6, 'a36bbd41f28421d927d5c1950c76c9216937cf43995fee73d84ae4674ff64075');
INSERT INTO audit VALUES (7, 1798378210070, CAST('{"kind":"paused","caller":"alice","agent":"asker","task_id":"01a2b7b1-c30e-7c0f-a47d-6d43f2bff684","root_id":"01a2b7b1-c30c-74ee-a741-f3fc70d9c6c0","detail":{"waiting_for":"answer","approval":null},"at":1798378210070}' AS BLOB), 7, 'a8b927065adcfa20e1e14f7fcbb967e26792db048e039e712c5a2270612cf220');
CREATE INDEX audit_unsealed ON audit (id) WHERE position IS NULL;
CREATE INDEX audit_chain ON audit (position) WHERE position IS NOT NULL;
CREATE TABLE audit_ends (
    name TEXT PRIMARY KEY,
    position BIGINT NOT NULL,
    hash TEXT NOT NULL
);
INSERT INTO audit_ends VALUES ('head', 7, 'a8b927065adcfa20e1e14f7fcbb967e26792db048e039e712c5a2270612cf220');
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
INSERT INTO charges VALUES ('01a2b7b1-c301-7d72-aba4-90928c0c0688', '01a2b7b1-c2fe-7b65-aced-be06c3586956', 1798378210049, 'alice', 'echo', '', CAST('{"caller":"alice","groups":[],"path":["echo"]}' AS BLOB), CAST('["01a2b7b1-c2fe-7b65-aced-be06c3586956"]' AS BLOB), 10000000, 0, 0, 'settled');
INSERT INTO charges VALUES ('01a2b7b1-c30f-7daa-a676-a8f96ca8e7d1', '01a2b7b1-c30c-74ee-a741-f3fc70d9c6c0', 1798378210063, 'alice', 'asker', '', CAST('{"caller":"alice","groups":[],"path":["boss","asker"]}' AS BLOB), CAST('["01a2b7b1-c30c-74ee-a741-f3fc70d9c6c0","01a2b7b1-c30e-7c0f-a47d-6d43f2bff684"]' AS BLOB), 20000000, 0, 0, 'settled');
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
INSERT INTO tasks VALUES ('01a2b7b1-c2fe-7b65-aced-be06c3586956', NULL, 'alice', 'echo', '01a2b7b1-c2fe-7fb2-a1c0-e06f03485da6', 'completed', 1798378210058, 5, CAST('{"id":"01a2b7b1-c2fe-7b65-aced-be06c3586956","root_id":"01a2b7b1-c2fe-7b65-aced-be06c3586956","context_id":"01a2b7b1-c2fe-7fb2-a1c0-e06f03485da6","agent":"echo","card":"bb55bc889e91486d","caller":{"name":"alice"},"status":{"type":"status","state":"completed","usage":{"cost":10000000},"stop_reason":"done"},"created_at":1798378210046,"updated_at":1798378210058,"alias":"mine","usage":{"cost":10000000},"worked":9,"ran":true,"passed":["0f9bb3bb743eae5d23d355cf1655576a"],"seq":5}' AS BLOB));
INSERT INTO tasks VALUES ('01a2b7b1-c30c-74ee-a741-f3fc70d9c6c0', NULL, 'alice', 'boss', '01a2b7b1-c30c-7403-a9fc-66f275e1fb7b', 'input-required', 1798378210070, 5, CAST('{"id":"01a2b7b1-c30c-74ee-a741-f3fc70d9c6c0","root_id":"01a2b7b1-c30c-74ee-a741-f3fc70d9c6c0","context_id":"01a2b7b1-c30c-7403-a9fc-66f275e1fb7b","agent":"boss","card":"1159dbbcd9a1e2fe","caller":{"name":"alice"},"status":{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2b7b1-c311-7a00-a8cc-4c2de3e8fd59","metadata":{"agent":"asker"}},"usage":{"cost":20000000},"waiting":{"task_id":"01a2b7b1-c30e-7c0f-a47d-6d43f2bff684","key":"ask#1"}},"created_at":1798378210060,"updated_at":1798378210070,"usage":{"cost":20000000},"worked":8,"ran":true,"passed":["631de803a191256a17aacd05fb93ac2a"],"seq":5}' AS BLOB));
INSERT INTO tasks VALUES ('01a2b7b1-c30e-7c0f-a47d-6d43f2bff684', '01a2b7b1-c30c-74ee-a741-f3fc70d9c6c0', 'alice', 'asker', '01a2b7b1-c30e-7b1d-ab35-48e2ba6b123c', 'input-required', 1798378210070, 5, CAST('{"id":"01a2b7b1-c30e-7c0f-a47d-6d43f2bff684","root_id":"01a2b7b1-c30c-74ee-a741-f3fc70d9c6c0","context_id":"01a2b7b1-c30e-7b1d-ab35-48e2ba6b123c","agent":"asker","card":"8d126a2ddd2bc9e8","caller":{"name":"alice"},"status":{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2b7b1-c311-7a00-a8cc-4c2de3e8fd59","metadata":{"agent":"asker"}},"usage":{"cost":20000000},"waiting":{"task_id":"01a2b7b1-c30e-7c0f-a47d-6d43f2bff684","key":"ask#1"}},"created_at":1798378210062,"updated_at":1798378210070,"parent_id":"01a2b7b1-c30c-74ee-a741-f3fc70d9c6c0","usage":{"cost":20000000},"worked":7,"ran":true,"passed":["797b064fad04be6c8e2ffd8a4c1445d3"],"seq":5}' AS BLOB));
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
INSERT INTO events VALUES ('01a2b7b1-c2fe-7b65-aced-be06c3586956', 1, 1798378210047, 0, CAST('{"type":"received","message":{"role":"user","parts":[{"type":"text","text":"Keep this."}],"id":"01a2b7b1-c2fe-7e99-a51d-5339ba5aa7a8"}}' AS BLOB));
INSERT INTO events VALUES ('01a2b7b1-c2fe-7b65-aced-be06c3586956', 2, 1798378210047, 0, CAST('{"type":"status","state":"working"}' AS BLOB));
INSERT INTO events VALUES ('01a2b7b1-c2fe-7b65-aced-be06c3586956', 3, 1798378210050, 1, CAST('{"type":"step","key":"~paid","value":true}' AS BLOB));
INSERT INTO events VALUES ('01a2b7b1-c2fe-7b65-aced-be06c3586956', 4, 1798378210058, 0, CAST('{"type":"output","artifact":{"id":"answer","parts":[{"type":"text","text":"Keep this."}],"name":"answer"}}' AS BLOB));
INSERT INTO events VALUES ('01a2b7b1-c2fe-7b65-aced-be06c3586956', 5, 1798378210058, 0, CAST('{"type":"status","state":"completed","usage":{"cost":10000000},"stop_reason":"done"}' AS BLOB));
INSERT INTO events VALUES ('01a2b7b1-c30c-74ee-a741-f3fc70d9c6c0', 1, 1798378210060, 0, CAST('{"type":"received","message":{"role":"user","parts":[{"type":"text","text":"Hello"}],"id":"01a2b7b1-c30c-794d-af27-47b5767f9953"}}' AS BLOB));
INSERT INTO events VALUES ('01a2b7b1-c30c-74ee-a741-f3fc70d9c6c0', 2, 1798378210060, 0, CAST('{"type":"status","state":"working"}' AS BLOB));
INSERT INTO events VALUES ('01a2b7b1-c30e-7c0f-a47d-6d43f2bff684', 1, 1798378210062, 0, CAST('{"type":"received","message":{"role":"user","parts":[{"type":"text","text":"Hello"}],"id":"01a2b7b1-c30e-78bf-ac67-9d0e970eea1f"}}' AS BLOB));
INSERT INTO events VALUES ('01a2b7b1-c30e-7c0f-a47d-6d43f2bff684', 2, 1798378210062, 0, CAST('{"type":"status","state":"working"}' AS BLOB));
INSERT INTO events VALUES ('01a2b7b1-c30c-74ee-a741-f3fc70d9c6c0', 3, 1798378210063, 1, CAST('{"type":"step","key":"call:asker#1","value":"01a2b7b1-c30e-7c0f-a47d-6d43f2bff684"}' AS BLOB));
INSERT INTO events VALUES ('01a2b7b1-c30e-7c0f-a47d-6d43f2bff684', 3, 1798378210065, 1, CAST('{"type":"step","key":"~paid","value":true}' AS BLOB));
INSERT INTO events VALUES ('01a2b7b1-c30e-7c0f-a47d-6d43f2bff684', 4, 1798378210065, 0, CAST('{"type":"status","state":"working","message":{"role":"agent","parts":[{"type":"text","text":"Thinking of a question."}],"id":"01a2b7b1-c311-7508-a0d2-15c5a8edfd86"},"usage":{"cost":20000000}}' AS BLOB));
INSERT INTO events VALUES ('01a2b7b1-c30c-74ee-a741-f3fc70d9c6c0', 4, 1798378210065, 0, CAST('{"type":"status","state":"working","message":{"role":"agent","parts":[{"type":"text","text":"Thinking of a question."}],"id":"01a2b7b1-c311-7508-a0d2-15c5a8edfd86","metadata":{"agent":"asker"}},"usage":{"cost":20000000}}' AS BLOB));
INSERT INTO events VALUES ('01a2b7b1-c30c-74ee-a741-f3fc70d9c6c0', 5, 1798378210070, 0, CAST('{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2b7b1-c311-7a00-a8cc-4c2de3e8fd59","metadata":{"agent":"asker"}},"usage":{"cost":20000000},"waiting":{"task_id":"01a2b7b1-c30e-7c0f-a47d-6d43f2bff684","key":"ask#1"}}' AS BLOB));
INSERT INTO events VALUES ('01a2b7b1-c30e-7c0f-a47d-6d43f2bff684', 5, 1798378210070, 0, CAST('{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2b7b1-c311-7a00-a8cc-4c2de3e8fd59","metadata":{"agent":"asker"}},"usage":{"cost":20000000},"waiting":{"task_id":"01a2b7b1-c30e-7c0f-a47d-6d43f2bff684","key":"ask#1"}}' AS BLOB));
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
INSERT INTO runs VALUES ('01a2b7b1-c30c-74ee-a741-f3fc70d9c6c0', 'alice', 'boss', 2, 0, NULL, 10438378210070, 1, NULL, 0, NULL, NULL, 0);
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
INSERT INTO task_keys VALUES ('d55da583528e04286d4a30785ddf25a2', '01a2b7b1-c2fe-7b65-aced-be06c3586956', NULL);
CREATE INDEX task_keys_by_expiry ON task_keys (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX task_keys_aliases ON task_keys (task_id) WHERE expires_at IS NULL;
CREATE TABLE cards (
    digest TEXT PRIMARY KEY,
    body BLOB NOT NULL,
    used_at BIGINT NOT NULL  -- renewed every hour in which a task begins with it
);
INSERT INTO cards VALUES ('bb55bc889e91486d', CAST('{"name":"echo","description":"Echoes.","version":"1.0.0","visibility":"private","skills":[],"price_per_call_usd":"0.01","file":"cards/echo.yaml","tools":[],"kind":"python","entry":"tests.support.agents:echo","options":{}}' AS BLOB), 1798378210046);
INSERT INTO cards VALUES ('1159dbbcd9a1e2fe', CAST('{"name":"boss","description":"Calls.","version":"1.0.0","visibility":"private","skills":[],"file":"cards/boss.yaml","tools":["asker"],"kind":"python","entry":"tests.support.agents:delegator","options":{"to":"asker"}}' AS BLOB), 1798378210060);
INSERT INTO cards VALUES ('8d126a2ddd2bc9e8', CAST('{"name":"asker","description":"Asks.","version":"1.0.0","visibility":"private","skills":[],"price_per_call_usd":"0.02","file":"cards/asker.yaml","tools":[],"kind":"python","entry":"tests.support.agents:asker","options":{}}' AS BLOB), 1798378210062);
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
INSERT INTO tokens VALUES ('tok_0faca21355fd', '2e8eec1fb5223632584258da23f26725c136f4950f9bebcfad308cfe24a176b7', CAST('{"name":"alice"}' AS BLOB), 1798378210044, NULL, NULL, NULL);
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
);
COMMIT;

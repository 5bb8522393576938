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
INSERT INTO audit VALUES (1, 1798197216379, CAST('{"kind":"started","caller":"alice","agent":"echo","task_id":"01a2ace8-047a-7729-a1bc-cd246b29560f","root_id":"01a2ace8-047a-7729-a1bc-cd246b29560f","detail":{"owner":null,"card":"bb55bc889e91486d","policies":["default@b8c75d4e3c5d32ac"],"via":""},"at":1798197216379}' AS BLOB), 1, '753fe7f9df7d0e7235822240fc72c11380d43857998b0fc449a47cd6d78324f8');
INSERT INTO audit VALUES (2, 1798197216385, CAST('{"kind":"charged","caller":"alice","agent":"echo","task_id":"01a2ace8-047a-7729-a1bc-cd246b29560f","root_id":"01a2ace8-047a-7729-a1bc-cd246b29560f","detail":{"model":"","cost":10000000,"presumed":false,"input_tokens":0,"output_tokens":0},"at":1798197216385}' AS BLOB), 2, '0e5b76331a220a4e3c9373241f101e25d273939b68a13cfe1eaa414c1a53ef4f');
INSERT INTO audit VALUES (3, 1798197216395, CAST('{"kind":"ended","caller":"alice","agent":"echo","task_id":"01a2ace8-047a-7729-a1bc-cd246b29560f","root_id":"01a2ace8-047a-7729-a1bc-cd246b29560f","detail":{"state":"completed","stop_reason":"done","cost":10000000,"elapsed_ms":17},"at":1798197216395}' AS BLOB), 3, '493ab842e5293df0ce2ee56c53b9dea7d5b5b23c97219686c3992200b6a32ac9');
INSERT INTO audit VALUES (4, 1798197216401, CAST('{"kind":"started","caller":"alice","agent":"boss","task_id":"01a2ace8-048f-7b8c-a762-b770a218b643","root_id":"01a2ace8-048f-7b8c-a762-b770a218b643","detail":{"owner":null,"card":"1159dbbcd9a1e2fe","policies":["default@b8c75d4e3c5d32ac"],"via":""},"at":1798197216401}' AS BLOB), 4, '060c9a226086cae5452b4cd8b69f48d994326e7a3851b358e2860a0c7e58ff86');
INSERT INTO audit VALUES (5, 1798197216405, CAST('{"kind":"started","caller":"alice","agent":"asker","task_id":"01a2ace8-0495-715e-ae26-f58e9e242f35","root_id":"01a2ace8-048f-7b8c-a762-b770a218b643","detail":{"owner":null,"card":"8d126a2ddd2bc9e8","policies":["default@b8c75d4e3c5d32ac"]},"at":1798197216405}' AS BLOB), 5, '396f5e0bb710a6d6ce3dececc41bbdc96b6c5c05becf518cf650e03f80fe6c0d');
INSERT INTO audit VALUES (6, 1798197216409, CAST('{"kind":"charged","caller":"alice","agent":"asker","task_id":"01a2ace8-0495-715e-ae26-f58e9e242f35","root_id":"01a2ace8-048f-7b8c-a762-b770a218b643","detail":{"model":"","cost":20000000,"presumed":false,"input_tokens":0,"output_tokens":0},"at":1798197216409}' AS BLOB), 6, '11e494b0b9cc75b5e3eecf4be01286968f2a3c43c11ed721e60487b6e575a38f');
INSERT INTO audit VALUES (7, 1798197216422, CAST('{"kind":"paused","caller":"alice","agent":"asker","task_id":"01a2ace8-0495-715e-ae26-f58e9e242f35","root_id":"01a2ace8-048f-7b8c-a762-b770a218b643","detail":{"waiting_for":"answer","approval":null},"at":1798197216422}' AS BLOB), 7, 'c0974b4d799830827bf7c107b2530f2725fac08750abcb57814ae04b7b922ec1');
CREATE INDEX audit_unsealed ON audit (id) WHERE position IS NULL;
CREATE INDEX audit_chain ON audit (position) WHERE position IS NOT NULL;
CREATE TABLE audit_ends (
    name TEXT PRIMARY KEY,
    position BIGINT NOT NULL,
    hash TEXT NOT NULL
);
INSERT INTO audit_ends VALUES ('head', 7, 'c0974b4d799830827bf7c107b2530f2725fac08750abcb57814ae04b7b922ec1');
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
INSERT INTO charges VALUES ('01a2ace8-047e-779c-aeb1-16e381928b45', '01a2ace8-047a-7729-a1bc-cd246b29560f', 1798197216382, 'alice', 'echo', '', CAST('{"caller":"alice","groups":[],"path":["echo"]}' AS BLOB), CAST('["01a2ace8-047a-7729-a1bc-cd246b29560f"]' AS BLOB), 10000000, 0, 0, 'settled');
INSERT INTO charges VALUES ('01a2ace8-0496-76be-accb-a7c5023ac25c', '01a2ace8-048f-7b8c-a762-b770a218b643', 1798197216406, 'alice', 'asker', '', CAST('{"caller":"alice","groups":[],"path":["boss","asker"]}' AS BLOB), CAST('["01a2ace8-048f-7b8c-a762-b770a218b643","01a2ace8-0495-715e-ae26-f58e9e242f35"]' AS BLOB), 20000000, 0, 0, 'settled');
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
INSERT INTO tasks VALUES ('01a2ace8-047a-7729-a1bc-cd246b29560f', NULL, 'alice', 'echo', '01a2ace8-047a-79a7-acc6-f9d0516a82e4', 'completed', 1798197216395, 5, CAST('{"id":"01a2ace8-047a-7729-a1bc-cd246b29560f","root_id":"01a2ace8-047a-7729-a1bc-cd246b29560f","context_id":"01a2ace8-047a-79a7-acc6-f9d0516a82e4","agent":"echo","card":"bb55bc889e91486d","caller":{"name":"alice"},"status":{"type":"status","state":"completed","usage":{"cost":10000000},"stop_reason":"done"},"created_at":1798197216378,"updated_at":1798197216395,"alias":"mine","usage":{"cost":10000000},"worked":14,"ran":true,"passed":["927bec96041268b548eb3de94ca9ac37"],"seq":5}' AS BLOB));
INSERT INTO tasks VALUES ('01a2ace8-048f-7b8c-a762-b770a218b643', NULL, 'alice', 'boss', '01a2ace8-048f-72b9-abdf-1139028184eb', 'input-required', 1798197216422, 5, CAST('{"id":"01a2ace8-048f-7b8c-a762-b770a218b643","root_id":"01a2ace8-048f-7b8c-a762-b770a218b643","context_id":"01a2ace8-048f-72b9-abdf-1139028184eb","agent":"boss","card":"1159dbbcd9a1e2fe","caller":{"name":"alice"},"status":{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2ace8-049a-7eaf-a73f-df3823d73390","metadata":{"agent":"asker"}},"usage":{"cost":20000000},"waiting":{"task_id":"01a2ace8-0495-715e-ae26-f58e9e242f35","key":"ask#1"}},"created_at":1798197216399,"updated_at":1798197216422,"usage":{"cost":20000000},"worked":19,"ran":true,"passed":["76dc8b4b2805a82d18a050e602a24460"],"seq":5}' AS BLOB));
INSERT INTO tasks VALUES ('01a2ace8-0495-715e-ae26-f58e9e242f35', '01a2ace8-048f-7b8c-a762-b770a218b643', 'alice', 'asker', '01a2ace8-0495-78fa-a86b-419fa3047110', 'input-required', 1798197216422, 5, CAST('{"id":"01a2ace8-0495-715e-ae26-f58e9e242f35","root_id":"01a2ace8-048f-7b8c-a762-b770a218b643","context_id":"01a2ace8-0495-78fa-a86b-419fa3047110","agent":"asker","card":"8d126a2ddd2bc9e8","caller":{"name":"alice"},"status":{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2ace8-049a-7eaf-a73f-df3823d73390","metadata":{"agent":"asker"}},"usage":{"cost":20000000},"waiting":{"task_id":"01a2ace8-0495-715e-ae26-f58e9e242f35","key":"ask#1"}},"created_at":1798197216405,"updated_at":1798197216422,"parent_id":"01a2ace8-048f-7b8c-a762-b770a218b643","usage":{"cost":20000000},"worked":17,"ran":true,"passed":["7c026100ebc2b0f6afcf6b1d2c6fc584"],"seq":5}' AS BLOB));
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
INSERT INTO events VALUES ('01a2ace8-047a-7729-a1bc-cd246b29560f', 1, 1798197216379, 0, CAST('{"type":"received","message":{"role":"user","parts":[{"type":"text","text":"Keep this."}],"id":"01a2ace8-0479-706b-a7ac-734d335fd7a4"}}' AS BLOB));
INSERT INTO events VALUES ('01a2ace8-047a-7729-a1bc-cd246b29560f', 2, 1798197216379, 0, CAST('{"type":"status","state":"working"}' AS BLOB));
INSERT INTO events VALUES ('01a2ace8-047a-7729-a1bc-cd246b29560f', 3, 1798197216385, 1, CAST('{"type":"step","key":"~paid","value":true}' AS BLOB));
INSERT INTO events VALUES ('01a2ace8-047a-7729-a1bc-cd246b29560f', 4, 1798197216395, 0, CAST('{"type":"output","artifact":{"id":"answer","parts":[{"type":"text","text":"Keep this."}],"name":"answer"}}' AS BLOB));
INSERT INTO events VALUES ('01a2ace8-047a-7729-a1bc-cd246b29560f', 5, 1798197216395, 0, CAST('{"type":"status","state":"completed","usage":{"cost":10000000},"stop_reason":"done"}' AS BLOB));
INSERT INTO events VALUES ('01a2ace8-048f-7b8c-a762-b770a218b643', 1, 1798197216401, 0, CAST('{"type":"received","message":{"role":"user","parts":[{"type":"text","text":"Hello"}],"id":"01a2ace8-048f-7617-ac9c-833521aed35c"}}' AS BLOB));
INSERT INTO events VALUES ('01a2ace8-048f-7b8c-a762-b770a218b643', 2, 1798197216401, 0, CAST('{"type":"status","state":"working"}' AS BLOB));
INSERT INTO events VALUES ('01a2ace8-0495-715e-ae26-f58e9e242f35', 1, 1798197216405, 0, CAST('{"type":"received","message":{"role":"user","parts":[{"type":"text","text":"Hello"}],"id":"01a2ace8-0493-77d2-aec3-82ef3f5ca414"}}' AS BLOB));
INSERT INTO events VALUES ('01a2ace8-0495-715e-ae26-f58e9e242f35', 2, 1798197216405, 0, CAST('{"type":"status","state":"working"}' AS BLOB));
INSERT INTO events VALUES ('01a2ace8-048f-7b8c-a762-b770a218b643', 3, 1798197216405, 1, CAST('{"type":"step","key":"call:asker#1","value":"01a2ace8-0495-715e-ae26-f58e9e242f35"}' AS BLOB));
INSERT INTO events VALUES ('01a2ace8-0495-715e-ae26-f58e9e242f35', 3, 1798197216409, 1, CAST('{"type":"step","key":"~paid","value":true}' AS BLOB));
INSERT INTO events VALUES ('01a2ace8-0495-715e-ae26-f58e9e242f35', 4, 1798197216410, 0, CAST('{"type":"status","state":"working","message":{"role":"agent","parts":[{"type":"text","text":"Thinking of a question."}],"id":"01a2ace8-0499-7cf7-af81-405f97d4e175"},"usage":{"cost":20000000}}' AS BLOB));
INSERT INTO events VALUES ('01a2ace8-048f-7b8c-a762-b770a218b643', 4, 1798197216410, 0, CAST('{"type":"status","state":"working","message":{"role":"agent","parts":[{"type":"text","text":"Thinking of a question."}],"id":"01a2ace8-0499-7cf7-af81-405f97d4e175","metadata":{"agent":"asker"}},"usage":{"cost":20000000}}' AS BLOB));
INSERT INTO events VALUES ('01a2ace8-048f-7b8c-a762-b770a218b643', 5, 1798197216422, 0, CAST('{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2ace8-049a-7eaf-a73f-df3823d73390","metadata":{"agent":"asker"}},"usage":{"cost":20000000},"waiting":{"task_id":"01a2ace8-0495-715e-ae26-f58e9e242f35","key":"ask#1"}}' AS BLOB));
INSERT INTO events VALUES ('01a2ace8-0495-715e-ae26-f58e9e242f35', 5, 1798197216422, 0, CAST('{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2ace8-049a-7eaf-a73f-df3823d73390","metadata":{"agent":"asker"}},"usage":{"cost":20000000},"waiting":{"task_id":"01a2ace8-0495-715e-ae26-f58e9e242f35","key":"ask#1"}}' AS BLOB));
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
INSERT INTO runs VALUES ('01a2ace8-048f-7b8c-a762-b770a218b643', 'alice', 'boss', 2, 0, NULL, 10438197216422, 1, NULL, 0, NULL, NULL, 0);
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
INSERT INTO task_keys VALUES ('d55da583528e04286d4a30785ddf25a2', '01a2ace8-047a-7729-a1bc-cd246b29560f', NULL);
CREATE INDEX task_keys_by_expiry ON task_keys (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX task_keys_aliases ON task_keys (task_id) WHERE expires_at IS NULL;
CREATE TABLE cards (
    digest TEXT PRIMARY KEY,
    body BLOB NOT NULL,
    used_at BIGINT NOT NULL  -- renewed every hour in which a task begins with it
);
INSERT INTO cards VALUES ('bb55bc889e91486d', CAST('{"name":"echo","description":"Echoes.","version":"1.0.0","visibility":"private","skills":[],"price_per_call_usd":"0.01","file":"cards/echo.yaml","tools":[],"kind":"python","entry":"tests.support.agents:echo","options":{}}' AS BLOB), 1798197216378);
INSERT INTO cards VALUES ('1159dbbcd9a1e2fe', CAST('{"name":"boss","description":"Calls.","version":"1.0.0","visibility":"private","skills":[],"file":"cards/boss.yaml","tools":["asker"],"kind":"python","entry":"tests.support.agents:delegator","options":{"to":"asker"}}' AS BLOB), 1798197216400);
INSERT INTO cards VALUES ('8d126a2ddd2bc9e8', CAST('{"name":"asker","description":"Asks.","version":"1.0.0","visibility":"private","skills":[],"price_per_call_usd":"0.02","file":"cards/asker.yaml","tools":[],"kind":"python","entry":"tests.support.agents:asker","options":{}}' AS BLOB), 1798197216404);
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
INSERT INTO tokens VALUES ('tok_e2a6f50625a7', '1aefc2b6cf89ed0af0c53cafa71a97a8f16c27fea91c6d5c24a079e87f824d9a', CAST('{"name":"alice"}' AS BLOB), 1798197216375, NULL, NULL, NULL);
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

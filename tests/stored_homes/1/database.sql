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
INSERT INTO audit VALUES (1, 1798194460924, CAST('{"kind":"started","caller":"alice","agent":"echo","task_id":"01a2acbd-f8f6-701c-a533-a266bbac9ded","root_id":"01a2acbd-f8f6-701c-a533-a266bbac9ded","detail":{"owner":null,"card":"7ab478da6a06e667","policies":["default@b8c75d4e3c5d32ac"],"via":""},"at":1798194460924}' AS BLOB), 1, '442f3c4f6716edc3e83f3438d859658dbc105036212873f68e2eb38c84bc02fe');
INSERT INTO audit VALUES (2, 1798194460948, CAST('{"kind":"charged","caller":"alice","agent":"echo","task_id":"01a2acbd-f8f6-701c-a533-a266bbac9ded","root_id":"01a2acbd-f8f6-701c-a533-a266bbac9ded","detail":{"model":"","cost":10000000,"presumed":false,"input_tokens":0,"output_tokens":0},"at":1798194460948}' AS BLOB), 2, '337aab4ce00aba944d05ecd02adc4728ea890fa5757071936277a019fb6867a1');
INSERT INTO audit VALUES (3, 1798194460973, CAST('{"kind":"ended","caller":"alice","agent":"echo","task_id":"01a2acbd-f8f6-701c-a533-a266bbac9ded","root_id":"01a2acbd-f8f6-701c-a533-a266bbac9ded","detail":{"state":"completed","stop_reason":"done","cost":10000000,"elapsed_ms":55},"at":1798194460973}' AS BLOB), 3, '0de2ba483e8f3371a71def32885fc8766bc169b12f7877e7395e157eccdec80e');
INSERT INTO audit VALUES (4, 1798194460995, CAST('{"kind":"started","caller":"alice","agent":"boss","task_id":"01a2acbd-f938-716f-abcb-3b205f2ffa8b","root_id":"01a2acbd-f938-716f-abcb-3b205f2ffa8b","detail":{"owner":null,"card":"6b8d1729c0b7289c","policies":["default@b8c75d4e3c5d32ac"],"via":""},"at":1798194460995}' AS BLOB), 4, 'dbdb8aa27dd9e53198cb82df3f1fdadf739496b256cc4a4343ef14c00cf148d2');
INSERT INTO audit VALUES (5, 1798194461007, CAST('{"kind":"started","caller":"alice","agent":"asker","task_id":"01a2acbd-f94e-7b63-ae0d-69dc7cde707f","root_id":"01a2acbd-f938-716f-abcb-3b205f2ffa8b","detail":{"owner":null,"card":"1bfa99eaa51d2a53","policies":["default@b8c75d4e3c5d32ac"]},"at":1798194461007}' AS BLOB), 5, 'ab53acbfd61352410900d29518fd105c073118165e093bcf5b441a54acb45244');
INSERT INTO audit VALUES (6, 1798194461019, CAST('{"kind":"charged","caller":"alice","agent":"asker","task_id":"01a2acbd-f94e-7b63-ae0d-69dc7cde707f","root_id":"01a2acbd-f938-716f-abcb-3b205f2ffa8b","detail":{"model":"","cost":20000000,"presumed":false,"input_tokens":0,"output_tokens":0},"at":1798194461019}' AS BLOB), 6, '106e8d8fbf94e70e1d4f06a77cda7cf45309c2ebbade4bc99a68dafef96c74d5');
INSERT INTO audit VALUES (7, 1798194461061, CAST('{"kind":"paused","caller":"alice","agent":"asker","task_id":"01a2acbd-f94e-7b63-ae0d-69dc7cde707f","root_id":"01a2acbd-f938-716f-abcb-3b205f2ffa8b","detail":{"waiting_for":"answer","approval":null},"at":1798194461061}' AS BLOB), 7, '6f06ac3537164c0ee05c6853be4a0629caf099cd3104beefe6f7b507622cc64d');
CREATE INDEX audit_unsealed ON audit (id) WHERE position IS NULL;
CREATE INDEX audit_chain ON audit (position) WHERE position IS NOT NULL;
CREATE TABLE audit_ends (
    name TEXT PRIMARY KEY,
    position BIGINT NOT NULL,
    hash TEXT NOT NULL
);
INSERT INTO audit_ends VALUES ('head', 7, '6f06ac3537164c0ee05c6853be4a0629caf099cd3104beefe6f7b507622cc64d');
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
INSERT INTO charges VALUES ('01a2acbd-f90d-71fd-afb9-d5ffcd5b29fd', '01a2acbd-f8f6-701c-a533-a266bbac9ded', 1798194460941, 'alice', 'echo', '', CAST('{"caller":"alice","groups":[],"path":["echo"]}' AS BLOB), CAST('["01a2acbd-f8f6-701c-a533-a266bbac9ded"]' AS BLOB), 10000000, 0, 0, 'settled');
INSERT INTO charges VALUES ('01a2acbd-f94f-7365-af45-2f9a35810a52', '01a2acbd-f938-716f-abcb-3b205f2ffa8b', 1798194461007, 'alice', 'asker', '', CAST('{"caller":"alice","groups":[],"path":["boss","asker"]}' AS BLOB), CAST('["01a2acbd-f938-716f-abcb-3b205f2ffa8b","01a2acbd-f94e-7b63-ae0d-69dc7cde707f"]' AS BLOB), 20000000, 0, 0, 'settled');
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
INSERT INTO tasks VALUES ('01a2acbd-f8f6-701c-a533-a266bbac9ded', NULL, 'alice', 'echo', '01a2acbd-f8f6-71fa-a8db-43e7921499ca', 'completed', 1798194460973, 5, CAST('{"id":"01a2acbd-f8f6-701c-a533-a266bbac9ded","root_id":"01a2acbd-f8f6-701c-a533-a266bbac9ded","context_id":"01a2acbd-f8f6-71fa-a8db-43e7921499ca","agent":"echo","card":"7ab478da6a06e667","caller":{"name":"alice"},"status":{"type":"status","state":"completed","usage":{"cost":10000000},"stop_reason":"done"},"created_at":1798194460918,"updated_at":1798194460973,"alias":"mine","usage":{"cost":10000000},"worked":33,"seq":5}' AS BLOB));
INSERT INTO tasks VALUES ('01a2acbd-f938-716f-abcb-3b205f2ffa8b', NULL, 'alice', 'boss', '01a2acbd-f938-7472-a9e6-a04432031ef2', 'input-required', 1798194461061, 5, CAST('{"id":"01a2acbd-f938-716f-abcb-3b205f2ffa8b","root_id":"01a2acbd-f938-716f-abcb-3b205f2ffa8b","context_id":"01a2acbd-f938-7472-a9e6-a04432031ef2","agent":"boss","card":"6b8d1729c0b7289c","caller":{"name":"alice"},"status":{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2acbd-f95b-7c0a-a8b3-9d26a26889cd"},"usage":{"cost":20000000},"waiting":{"task_id":"01a2acbd-f94e-7b63-ae0d-69dc7cde707f","key":"ask#1"}},"created_at":1798194460984,"updated_at":1798194461061,"usage":{"cost":20000000},"worked":60,"seq":5}' AS BLOB));
INSERT INTO tasks VALUES ('01a2acbd-f94e-7b63-ae0d-69dc7cde707f', '01a2acbd-f938-716f-abcb-3b205f2ffa8b', 'alice', 'asker', '01a2acbd-f94e-7f9e-aee1-417bc4dbba02', 'input-required', 1798194461061, 5, CAST('{"id":"01a2acbd-f94e-7b63-ae0d-69dc7cde707f","root_id":"01a2acbd-f938-716f-abcb-3b205f2ffa8b","context_id":"01a2acbd-f94e-7f9e-aee1-417bc4dbba02","agent":"asker","card":"1bfa99eaa51d2a53","caller":{"name":"alice"},"status":{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2acbd-f95b-7c0a-a8b3-9d26a26889cd"},"usage":{"cost":20000000},"waiting":{"task_id":"01a2acbd-f94e-7b63-ae0d-69dc7cde707f","key":"ask#1"}},"created_at":1798194461006,"updated_at":1798194461061,"parent_id":"01a2acbd-f938-716f-abcb-3b205f2ffa8b","usage":{"cost":20000000},"worked":55,"seq":5}' AS BLOB));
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
INSERT INTO events VALUES ('01a2acbd-f8f6-701c-a533-a266bbac9ded', 1, 1798194460924, 0, CAST('{"type":"received","message":{"role":"user","parts":[{"type":"text","text":"Keep this."}],"id":"01a2acbd-f8f5-75ad-a2eb-eab3023fcfc2"}}' AS BLOB));
INSERT INTO events VALUES ('01a2acbd-f8f6-701c-a533-a266bbac9ded', 2, 1798194460924, 0, CAST('{"type":"status","state":"working"}' AS BLOB));
INSERT INTO events VALUES ('01a2acbd-f8f6-701c-a533-a266bbac9ded', 3, 1798194460948, 1, CAST('{"type":"step","key":"~paid","value":true}' AS BLOB));
INSERT INTO events VALUES ('01a2acbd-f8f6-701c-a533-a266bbac9ded', 4, 1798194460973, 0, CAST('{"type":"output","artifact":{"id":"answer","parts":[{"type":"text","text":"Keep this."}],"name":"answer"}}' AS BLOB));
INSERT INTO events VALUES ('01a2acbd-f8f6-701c-a533-a266bbac9ded', 5, 1798194460973, 0, CAST('{"type":"status","state":"completed","usage":{"cost":10000000},"stop_reason":"done"}' AS BLOB));
INSERT INTO events VALUES ('01a2acbd-f938-716f-abcb-3b205f2ffa8b', 1, 1798194460995, 0, CAST('{"type":"received","message":{"role":"user","parts":[{"type":"text","text":"Hello"}],"id":"01a2acbd-f938-78d7-a7b4-6f3d69b269ad"}}' AS BLOB));
INSERT INTO events VALUES ('01a2acbd-f938-716f-abcb-3b205f2ffa8b', 2, 1798194460995, 0, CAST('{"type":"status","state":"working"}' AS BLOB));
INSERT INTO events VALUES ('01a2acbd-f94e-7b63-ae0d-69dc7cde707f', 1, 1798194461006, 0, CAST('{"type":"received","message":{"role":"user","parts":[{"type":"text","text":"Hello"}],"id":"01a2acbd-f94a-707f-ad42-81c8a032ee61"}}' AS BLOB));
INSERT INTO events VALUES ('01a2acbd-f94e-7b63-ae0d-69dc7cde707f', 2, 1798194461006, 0, CAST('{"type":"status","state":"working"}' AS BLOB));
INSERT INTO events VALUES ('01a2acbd-f938-716f-abcb-3b205f2ffa8b', 3, 1798194461007, 1, CAST('{"type":"step","key":"call:asker#1","value":"01a2acbd-f94e-7b63-ae0d-69dc7cde707f"}' AS BLOB));
INSERT INTO events VALUES ('01a2acbd-f94e-7b63-ae0d-69dc7cde707f', 3, 1798194461019, 1, CAST('{"type":"step","key":"~paid","value":true}' AS BLOB));
INSERT INTO events VALUES ('01a2acbd-f94e-7b63-ae0d-69dc7cde707f', 4, 1798194461019, 0, CAST('{"type":"status","state":"working","message":{"role":"agent","parts":[{"type":"text","text":"Thinking of a question."}],"id":"01a2acbd-f95b-7150-a77d-719dc1bc1c06"},"usage":{"cost":20000000}}' AS BLOB));
INSERT INTO events VALUES ('01a2acbd-f938-716f-abcb-3b205f2ffa8b', 4, 1798194461019, 0, CAST('{"type":"status","state":"working","message":{"role":"agent","parts":[{"type":"text","text":"Thinking of a question."}],"id":"01a2acbd-f95b-7150-a77d-719dc1bc1c06","metadata":{"agent":"asker"}},"usage":{"cost":20000000}}' AS BLOB));
INSERT INTO events VALUES ('01a2acbd-f938-716f-abcb-3b205f2ffa8b', 5, 1798194461061, 0, CAST('{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2acbd-f95b-7c0a-a8b3-9d26a26889cd"},"usage":{"cost":20000000},"waiting":{"task_id":"01a2acbd-f94e-7b63-ae0d-69dc7cde707f","key":"ask#1"}}' AS BLOB));
INSERT INTO events VALUES ('01a2acbd-f94e-7b63-ae0d-69dc7cde707f', 5, 1798194461061, 0, CAST('{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2acbd-f95b-7c0a-a8b3-9d26a26889cd"},"usage":{"cost":20000000},"waiting":{"task_id":"01a2acbd-f94e-7b63-ae0d-69dc7cde707f","key":"ask#1"}}' AS BLOB));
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
INSERT INTO runs VALUES ('01a2acbd-f938-716f-abcb-3b205f2ffa8b', 'alice', 'boss', 2, 0, NULL, 10438194461061, 1, NULL, 0, NULL, NULL, 0);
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
INSERT INTO task_keys VALUES ('d55da583528e04286d4a30785ddf25a2', '01a2acbd-f8f6-701c-a533-a266bbac9ded', NULL);
CREATE INDEX task_keys_by_expiry ON task_keys (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX task_keys_aliases ON task_keys (task_id) WHERE expires_at IS NULL;
CREATE TABLE cards (
    digest TEXT PRIMARY KEY,
    body BLOB NOT NULL,
    used_at BIGINT NOT NULL  -- renewed every hour in which a task begins with it
);
INSERT INTO cards VALUES ('7ab478da6a06e667', CAST('{"name":"echo","description":"Echoes.","version":"1.0.0","visibility":"private","skills":[],"price_per_call_usd":"0.01","file":"cards/echo.yaml","directory":"./cards","tools":[],"kind":"python","entry":"tests.support.agents:echo","options":{}}' AS BLOB), 1798194460918);
INSERT INTO cards VALUES ('6b8d1729c0b7289c', CAST('{"name":"boss","description":"Delegates.","version":"1.0.0","visibility":"private","skills":[],"file":"cards/boss.yaml","directory":"./cards","tools":["asker"],"kind":"python","entry":"tests.support.agents:delegator","options":{"to":"asker"}}' AS BLOB), 1798194460984);
INSERT INTO cards VALUES ('1bfa99eaa51d2a53', CAST('{"name":"asker","description":"Asks.","version":"1.0.0","visibility":"private","skills":[],"price_per_call_usd":"0.02","file":"cards/asker.yaml","directory":"./cards","tools":[],"kind":"python","entry":"tests.support.agents:asker","options":{}}' AS BLOB), 1798194461002);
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
INSERT INTO tokens VALUES ('tok_b32f19b62601', 'ce9293f313103e5adbc51535d0ac4ba8faf147bd41476134afe948936e08e5c9', CAST('{"name":"alice"}' AS BLOB), 1798194460913, NULL, NULL, NULL);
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

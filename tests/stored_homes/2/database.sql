BEGIN;
CREATE TABLE migrations (version BIGINT PRIMARY KEY);
INSERT INTO migrations VALUES (1);
INSERT INTO migrations VALUES (2);
CREATE TABLE audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at BIGINT NOT NULL,
    body BLOB NOT NULL,
    position BIGINT,
    hash TEXT
);
INSERT INTO audit VALUES (1, 1798369971123, CAST('{"kind":"started","caller":"alice","agent":"echo","task_id":"01a2b734-0bb3-7289-ac34-ed1995fd2c8c","root_id":"01a2b734-0bb3-7289-ac34-ed1995fd2c8c","detail":{"owner":null,"card":"bb55bc889e91486d","policies":["default@b8c75d4e3c5d32ac"],"via":""},"at":1798369971123}' AS BLOB), 1, '703ff2cd93adbbe9d4781025a2a8dce9e8b902719666296dc297f44647270fb6');
INSERT INTO audit VALUES (2, 1798369971128, CAST('{"kind":"charged","caller":"alice","agent":"echo","task_id":"01a2b734-0bb3-7289-ac34-ed1995fd2c8c","root_id":"01a2b734-0bb3-7289-ac34-ed1995fd2c8c","detail":{"model":"","cost":10000000,"presumed":false,"input_tokens":0,"output_tokens":0},"at":1798369971128}' AS BLOB), 2, '4075019067b153182137c53f8be3177ecb3988aa94a1fd395e4ca0b26730dcda');
INSERT INTO audit VALUES (3, 1798369971142, CAST('{"kind":"ended","caller":"alice","agent":"echo","task_id":"01a2b734-0bb3-7289-ac34-ed1995fd2c8c","root_id":"01a2b734-0bb3-7289-ac34-ed1995fd2c8c","detail":{"state":"completed","stop_reason":"done","cost":10000000,"elapsed_ms":19},"at":1798369971142}' AS BLOB), 3, 'b2f1f46ffa79bb48ded708c6efaeb409c3649a4cf43334787ec6e61fa345fe98');
INSERT INTO audit VALUES (4, 1798369971148, CAST('{"kind":"started","caller":"alice","agent":"boss","task_id":"01a2b734-0bc8-71b6-aae0-afd082901d49","root_id":"01a2b734-0bc8-71b6-aae0-afd082901d49","detail":{"owner":null,"card":"1159dbbcd9a1e2fe","policies":["default@b8c75d4e3c5d32ac"],"via":""},"at":1798369971148}' AS BLOB), 4, 'ab73695cb9bcf7ee4ca33f1fabd5769ff98d0f5dd3c86db383c22905c507fa2f');
INSERT INTO audit VALUES (5, 1798369971150, CAST('{"kind":"started","caller":"alice","agent":"asker","task_id":"01a2b734-0bce-7146-a6b6-c0fde3118849","root_id":"01a2b734-0bc8-71b6-aae0-afd082901d49","detail":{"owner":null,"card":"8d126a2ddd2bc9e8","policies":["default@b8c75d4e3c5d32ac"]},"at":1798369971150}' AS BLOB), 5, '5604c65faee093f1992f958888206b25b89f9f329f49577aab8e489617ca8a3c');
INSERT INTO audit VALUES (6, 1798369971153, CAST('{"kind":"charged","caller":"alice","agent":"asker","task_id":"01a2b734-0bce-7146-a6b6-c0fde3118849","root_id":"01a2b734-0bc8-71b6-aae0-afd082901d49","detail":{"model":"","cost":20000000,"presumed":false,"input_tokens":0,"output_tokens":0},"at":1798369971153}' AS BLOB), 6, 'ff7408aac02f6b332435cac4e2baef1d94fd429221a9a59bb4249360e252290c');
INSERT INTO audit VALUES (7, 1798369971191, CAST('{"kind":"paused","caller":"alice","agent":"asker","task_id":"01a2b734-0bce-7146-a6b6-c0fde3118849","root_id":"01a2b734-0bc8-71b6-aae0-afd082901d49","detail":{"waiting_for":"answer","approval":null},"at":1798369971191}' AS BLOB), 7, 'e8066868a617f1ad04f8cc912264f16c327f80142707edef9ff8e7add003f218');
CREATE INDEX audit_unsealed ON audit (id) WHERE position IS NULL;
CREATE INDEX audit_chain ON audit (position) WHERE position IS NOT NULL;
CREATE TABLE audit_ends (
    name TEXT PRIMARY KEY,
    position BIGINT NOT NULL,
    hash TEXT NOT NULL
);
INSERT INTO audit_ends VALUES ('head', 7, 'e8066868a617f1ad04f8cc912264f16c327f80142707edef9ff8e7add003f218');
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
INSERT INTO charges VALUES ('01a2b734-0bb5-7e0b-acb2-2d428a28a634', '01a2b734-0bb3-7289-ac34-ed1995fd2c8c', 1798369971125, 'alice', 'echo', '', CAST('{"caller":"alice","groups":[],"path":["echo"]}' AS BLOB), CAST('["01a2b734-0bb3-7289-ac34-ed1995fd2c8c"]' AS BLOB), 10000000, 0, 0, 'settled');
INSERT INTO charges VALUES ('01a2b734-0bce-7805-a281-a4d6ef312edd', '01a2b734-0bc8-71b6-aae0-afd082901d49', 1798369971150, 'alice', 'asker', '', CAST('{"caller":"alice","groups":[],"path":["boss","asker"]}' AS BLOB), CAST('["01a2b734-0bc8-71b6-aae0-afd082901d49","01a2b734-0bce-7146-a6b6-c0fde3118849"]' AS BLOB), 20000000, 0, 0, 'settled');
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
INSERT INTO tasks VALUES ('01a2b734-0bb3-7289-ac34-ed1995fd2c8c', NULL, 'alice', 'echo', '01a2b734-0bb3-792b-aad7-83ab20e37203', 'completed', 1798369971142, 5, CAST('{"id":"01a2b734-0bb3-7289-ac34-ed1995fd2c8c","root_id":"01a2b734-0bb3-7289-ac34-ed1995fd2c8c","context_id":"01a2b734-0bb3-792b-aad7-83ab20e37203","agent":"echo","card":"bb55bc889e91486d","caller":{"name":"alice"},"status":{"type":"status","state":"completed","usage":{"cost":10000000},"stop_reason":"done"},"created_at":1798369971123,"updated_at":1798369971142,"alias":"mine","usage":{"cost":10000000},"worked":17,"ran":true,"passed":["c9a6754602148950c55b9b25d3644b3c"],"seq":5}' AS BLOB));
INSERT INTO tasks VALUES ('01a2b734-0bc8-71b6-aae0-afd082901d49', NULL, 'alice', 'boss', '01a2b734-0bc8-7f0f-a5b7-e75e6a64fafa', 'input-required', 1798369971191, 5, CAST('{"id":"01a2b734-0bc8-71b6-aae0-afd082901d49","root_id":"01a2b734-0bc8-71b6-aae0-afd082901d49","context_id":"01a2b734-0bc8-7f0f-a5b7-e75e6a64fafa","agent":"boss","card":"1159dbbcd9a1e2fe","caller":{"name":"alice"},"status":{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2b734-0bd1-798d-aeac-7f8744e39f0f","metadata":{"agent":"asker"}},"usage":{"cost":20000000},"waiting":{"task_id":"01a2b734-0bce-7146-a6b6-c0fde3118849","key":"ask#1"}},"created_at":1798369971144,"updated_at":1798369971191,"usage":{"cost":20000000},"worked":42,"ran":true,"passed":["315d76df152a59422033aa19bd5cf205"],"seq":5}' AS BLOB));
INSERT INTO tasks VALUES ('01a2b734-0bce-7146-a6b6-c0fde3118849', '01a2b734-0bc8-71b6-aae0-afd082901d49', 'alice', 'asker', '01a2b734-0bce-747e-abb3-dc2f16c24eac', 'input-required', 1798369971191, 5, CAST('{"id":"01a2b734-0bce-7146-a6b6-c0fde3118849","root_id":"01a2b734-0bc8-71b6-aae0-afd082901d49","context_id":"01a2b734-0bce-747e-abb3-dc2f16c24eac","agent":"asker","card":"8d126a2ddd2bc9e8","caller":{"name":"alice"},"status":{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2b734-0bd1-798d-aeac-7f8744e39f0f","metadata":{"agent":"asker"}},"usage":{"cost":20000000},"waiting":{"task_id":"01a2b734-0bce-7146-a6b6-c0fde3118849","key":"ask#1"}},"created_at":1798369971150,"updated_at":1798369971191,"parent_id":"01a2b734-0bc8-71b6-aae0-afd082901d49","usage":{"cost":20000000},"worked":41,"ran":true,"passed":["edf3fe78a35b0f41b526c1deff5ae714"],"seq":5}' AS BLOB));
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
INSERT INTO events VALUES ('01a2b734-0bb3-7289-ac34-ed1995fd2c8c', 1, 1798369971123, 0, CAST('{"type":"received","message":{"role":"user","parts":[{"type":"text","text":"Keep this."}],"id":"01a2b734-0bb2-7a56-a524-b2bf5bb53a3b"}}' AS BLOB));
INSERT INTO events VALUES ('01a2b734-0bb3-7289-ac34-ed1995fd2c8c', 2, 1798369971123, 0, CAST('{"type":"status","state":"working"}' AS BLOB));
INSERT INTO events VALUES ('01a2b734-0bb3-7289-ac34-ed1995fd2c8c', 3, 1798369971128, 1, CAST('{"type":"step","key":"~paid","value":true}' AS BLOB));
INSERT INTO events VALUES ('01a2b734-0bb3-7289-ac34-ed1995fd2c8c', 4, 1798369971142, 0, CAST('{"type":"output","artifact":{"id":"answer","parts":[{"type":"text","text":"Keep this."}],"name":"answer"}}' AS BLOB));
INSERT INTO events VALUES ('01a2b734-0bb3-7289-ac34-ed1995fd2c8c', 5, 1798369971142, 0, CAST('{"type":"status","state":"completed","usage":{"cost":10000000},"stop_reason":"done"}' AS BLOB));
INSERT INTO events VALUES ('01a2b734-0bc8-71b6-aae0-afd082901d49', 1, 1798369971148, 0, CAST('{"type":"received","message":{"role":"user","parts":[{"type":"text","text":"Hello"}],"id":"01a2b734-0bc8-7baa-ad0b-6a9be3e425b1"}}' AS BLOB));
INSERT INTO events VALUES ('01a2b734-0bc8-71b6-aae0-afd082901d49', 2, 1798369971148, 0, CAST('{"type":"status","state":"working"}' AS BLOB));
INSERT INTO events VALUES ('01a2b734-0bce-7146-a6b6-c0fde3118849', 1, 1798369971150, 0, CAST('{"type":"received","message":{"role":"user","parts":[{"type":"text","text":"Hello"}],"id":"01a2b734-0bcd-7636-ad9f-65c667220586"}}' AS BLOB));
INSERT INTO events VALUES ('01a2b734-0bce-7146-a6b6-c0fde3118849', 2, 1798369971150, 0, CAST('{"type":"status","state":"working"}' AS BLOB));
INSERT INTO events VALUES ('01a2b734-0bc8-71b6-aae0-afd082901d49', 3, 1798369971150, 1, CAST('{"type":"step","key":"call:asker#1","value":"01a2b734-0bce-7146-a6b6-c0fde3118849"}' AS BLOB));
INSERT INTO events VALUES ('01a2b734-0bce-7146-a6b6-c0fde3118849', 3, 1798369971153, 1, CAST('{"type":"step","key":"~paid","value":true}' AS BLOB));
INSERT INTO events VALUES ('01a2b734-0bce-7146-a6b6-c0fde3118849', 4, 1798369971153, 0, CAST('{"type":"status","state":"working","message":{"role":"agent","parts":[{"type":"text","text":"Thinking of a question."}],"id":"01a2b734-0bd1-7cb5-af74-b3ffdc291776"},"usage":{"cost":20000000}}' AS BLOB));
INSERT INTO events VALUES ('01a2b734-0bc8-71b6-aae0-afd082901d49', 4, 1798369971153, 0, CAST('{"type":"status","state":"working","message":{"role":"agent","parts":[{"type":"text","text":"Thinking of a question."}],"id":"01a2b734-0bd1-7cb5-af74-b3ffdc291776","metadata":{"agent":"asker"}},"usage":{"cost":20000000}}' AS BLOB));
INSERT INTO events VALUES ('01a2b734-0bc8-71b6-aae0-afd082901d49', 5, 1798369971191, 0, CAST('{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2b734-0bd1-798d-aeac-7f8744e39f0f","metadata":{"agent":"asker"}},"usage":{"cost":20000000},"waiting":{"task_id":"01a2b734-0bce-7146-a6b6-c0fde3118849","key":"ask#1"}}' AS BLOB));
INSERT INTO events VALUES ('01a2b734-0bce-7146-a6b6-c0fde3118849', 5, 1798369971191, 0, CAST('{"type":"status","state":"input-required","message":{"role":"agent","parts":[{"type":"text","text":"What is your name?"}],"id":"01a2b734-0bd1-798d-aeac-7f8744e39f0f","metadata":{"agent":"asker"}},"usage":{"cost":20000000},"waiting":{"task_id":"01a2b734-0bce-7146-a6b6-c0fde3118849","key":"ask#1"}}' AS BLOB));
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
INSERT INTO runs VALUES ('01a2b734-0bc8-71b6-aae0-afd082901d49', 'alice', 'boss', 2, 0, NULL, 10438369971191, 1, NULL, 0, NULL, NULL, 0);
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
INSERT INTO task_keys VALUES ('d55da583528e04286d4a30785ddf25a2', '01a2b734-0bb3-7289-ac34-ed1995fd2c8c', NULL);
CREATE INDEX task_keys_by_expiry ON task_keys (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX task_keys_aliases ON task_keys (task_id) WHERE expires_at IS NULL;
CREATE TABLE cards (
    digest TEXT PRIMARY KEY,
    body BLOB NOT NULL,
    used_at BIGINT NOT NULL  -- renewed every hour in which a task begins with it
);
INSERT INTO cards VALUES ('bb55bc889e91486d', CAST('{"name":"echo","description":"Echoes.","version":"1.0.0","visibility":"private","skills":[],"price_per_call_usd":"0.01","file":"cards/echo.yaml","tools":[],"kind":"python","entry":"tests.support.agents:echo","options":{}}' AS BLOB), 1798369971123);
INSERT INTO cards VALUES ('1159dbbcd9a1e2fe', CAST('{"name":"boss","description":"Calls.","version":"1.0.0","visibility":"private","skills":[],"file":"cards/boss.yaml","tools":["asker"],"kind":"python","entry":"tests.support.agents:delegator","options":{"to":"asker"}}' AS BLOB), 1798369971144);
INSERT INTO cards VALUES ('8d126a2ddd2bc9e8', CAST('{"name":"asker","description":"Asks.","version":"1.0.0","visibility":"private","skills":[],"price_per_call_usd":"0.02","file":"cards/asker.yaml","tools":[],"kind":"python","entry":"tests.support.agents:asker","options":{}}' AS BLOB), 1798369971150);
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
INSERT INTO tokens VALUES ('tok_01ed20a138c8', '68dbf2006f842689f339c5360061477a49d8f423001e80aee95585e2f580b6ca', CAST('{"name":"alice"}' AS BLOB), 1798369971120, NULL, NULL, NULL);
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
COMMIT;

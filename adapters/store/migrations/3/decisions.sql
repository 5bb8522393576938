-- Approvers' decisions are few among the audit records, and are read as a history of their own.
CREATE INDEX audit_decisions ON audit (id) WHERE substr(body, 1, 17) = CAST('{"kind":"decided"' AS BYTEA);

-- The terms come ready-made, so the tokenizer only splits them at spaces.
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

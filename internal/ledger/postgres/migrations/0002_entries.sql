-- +goose Up

-- Entries now have fields, kinds and salts that a zanjir of format 1 cannot
-- read. The new number makes it stop serving, and ask for an upgrade.

-- One row for each time that the journal was compacted into segments.
ALTER TABLE folds RENAME TO compactions;
ALTER INDEX folds_by_time RENAME TO compactions_by_time;
ALTER TABLE postings RENAME COLUMN fold TO compaction;

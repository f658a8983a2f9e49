-- +goose Up

-- Entries now have fields, kinds and salts that a zanjir of format 2 cannot
-- read. The new number makes it refuse the database, and ask for an upgrade.

-- The first segment of the compaction that wrote the posting.
ALTER TABLE postings RENAME COLUMN base TO first_segment;

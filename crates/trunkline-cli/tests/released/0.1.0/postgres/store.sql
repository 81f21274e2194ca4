SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE SCHEMA trunkline;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE trunkline.approvals (
    id text NOT NULL COLLATE pg_catalog."C",
    binding text COLLATE pg_catalog."C",
    principal text NOT NULL COLLATE pg_catalog."C",
    principal_hash text NOT NULL COLLATE pg_catalog."C",
    server text NOT NULL COLLATE pg_catalog."C",
    method text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    arguments text COLLATE pg_catalog."C",
    group_names text NOT NULL COLLATE pg_catalog."C",
    missing text NOT NULL COLLATE pg_catalog."C",
    approvers text NOT NULL COLLATE pg_catalog."C",
    denied_by text COLLATE pg_catalog."C",
    notes text NOT NULL COLLATE pg_catalog."C",
    created bigint NOT NULL,
    expires bigint NOT NULL
);

CREATE TABLE trunkline.chains (
    id text NOT NULL COLLATE pg_catalog."C",
    host text NOT NULL COLLATE pg_catalog."C",
    directory text NOT NULL COLLATE pg_catalog."C",
    created bigint NOT NULL,
    sequence bigint,
    mac text COLLATE pg_catalog."C"
);

CREATE TABLE trunkline.heirs (
    origin text NOT NULL COLLATE pg_catalog."C",
    share bigint NOT NULL,
    generation bigint NOT NULL,
    heir text NOT NULL COLLATE pg_catalog."C",
    created bigint NOT NULL
);

CREATE TABLE trunkline.members (
    name text NOT NULL COLLATE pg_catalog."C",
    url text NOT NULL COLLATE pg_catalog."C",
    key_names text NOT NULL COLLATE pg_catalog."C",
    beat bigint NOT NULL
);

CREATE TABLE trunkline.nonces (
    nonce text NOT NULL COLLATE pg_catalog."C",
    expires bigint NOT NULL
);

CREATE TABLE trunkline.sessions (
    hash text NOT NULL COLLATE pg_catalog."C",
    content text NOT NULL COLLATE pg_catalog."C",
    expires bigint NOT NULL
);

CREATE TABLE trunkline.tokens (
    id text NOT NULL COLLATE pg_catalog."C",
    hash text NOT NULL COLLATE pg_catalog."C",
    principal text NOT NULL COLLATE pg_catalog."C",
    group_names text NOT NULL COLLATE pg_catalog."C",
    created bigint NOT NULL,
    expires bigint,
    revoked bigint
);

CREATE TABLE trunkline.trunkline_schema (
    version bigint NOT NULL
);

INSERT INTO trunkline.approvals VALUES ('20dd1f5086e4', '073c029b37537a58fe49fe884a31a00f825617815a34301ec41014ceaf9c7176', 'ada', 'fdee430d40bd57deeac186cd9790033d0f06f909a8806e7ce6e717ab7c7d5029', 'notes', 'tools/call', 'erase', '{"title":"pending","password":"hunter2"}', '["security"]', '["security"]', '[]', NULL, '[]', 1798738304365, 1798741904365);
INSERT INTO trunkline.approvals VALUES ('904c6d8ca263', '9a59476fcd57d7120c81610c339050954d2939fae833b833dcb8fc2ca08a3d56', 'ada', 'fdee430d40bd57deeac186cd9790033d0f06f909a8806e7ce6e717ab7c7d5029', 'notes', 'tools/call', 'erase', '{"title":"granted"}', '["security"]', '[]', '["sam"]', NULL, '[{"by":"sam","approves":true,"text":"Ticket 7"}]', 1798738304443, 1798741904443);
INSERT INTO trunkline.approvals VALUES ('6154e206b3f5', 'cbe38a6d57cc0fbb50e883749168599388e4f5803a7dda5708b4b741d3aae2a9', 'ada', 'fdee430d40bd57deeac186cd9790033d0f06f909a8806e7ce6e717ab7c7d5029', 'notes', 'tools/call', 'erase', '{"title":"denied"}', '["security"]', '["security"]', '[]', 'sam', '[{"by":"sam","approves":false,"text":"Ask in person"}]', 1798738304489, 1798741904489);
INSERT INTO trunkline.approvals VALUES ('83bc44c4dd13', NULL, 'ada', 'fdee430d40bd57deeac186cd9790033d0f06f909a8806e7ce6e717ab7c7d5029', 'notes', 'tools/call', 'erase', '{"title":"used"}', '["security"]', '[]', '["sam"]', NULL, '[]', 1798738304545, 1798741904545);

INSERT INTO trunkline.chains VALUES ('20261231T173143Z-362288ea2eaa', 'laptop', '/home/ada/state', 1798738303310, 1, '17a442e97ac4350a7efd48434de0ac2e');
INSERT INTO trunkline.chains VALUES ('20261231T173143Z-0e5a26990ae8', 'laptop', '/home/ada/state', 1798738303354, 1, '41b4ac92a1acb7dc856beb909a5c7cb0');
INSERT INTO trunkline.chains VALUES ('20261231T173143Z-ff8d8ecec865', 'laptop', '/home/ada/state', 1798738303398, 1, '12e18a3c51a856d2f118d27501ffd911');
INSERT INTO trunkline.chains VALUES ('20261231T173143Z-b368dea6ffeb', 'laptop', '/home/ada/state', 1798738303442, 1, '7392f1e1df3be17df4576b3760011a5d');
INSERT INTO trunkline.chains VALUES ('20261231T173143Z-0473a59efeef', 'laptop', '/home/ada/state', 1798738303697, 3, '758c8cc93e5e6786787143a1d3d2c48a');
INSERT INTO trunkline.chains VALUES ('20261231T173144Z-53094823353a', 'laptop', '/home/ada/state', 1798738304710, 1, '3ad820b9a542a129ae0e63f7ce74b19f');
INSERT INTO trunkline.chains VALUES ('20261231T173144Z-36362e595dcc', 'laptop', '/home/ada/state', 1798738304882, 1, 'f08723574ddc36ced68b2e0bf939b08d');
INSERT INTO trunkline.chains VALUES ('20261231T173145Z-5b974fe35e85', 'laptop', '/home/ada/state', 1798738305086, 1, '9c8807aa7f09e9b944093b20776bc756');
INSERT INTO trunkline.chains VALUES ('20261231T173143Z-404ee25e539c', 'laptop', '/home/ada/state', 1798738304166, 12, '071dd1c7721be3945bc2a09616563387');

INSERT INTO trunkline.sessions VALUES ('82e6de85965e9f0a15456a3f5b2350cc938291023448b6101eec0d632690d63a', 'ARzA3AYe2j0H72ZIf_a7OnMDuhbF0BQwrLtZRKUS5-RNvRwLZZBtEyqEbE1Ip2eq63ssVa5MpPZYFY_7ifSR4b7v78SnV_DSQfSCTRbgnCFwHiGtMvOgNhEU3A7YwhfH0c98Qbi7V-zP2BBtSDIZQNevZ6T4pcQTr3xHc4tVgA', 1798767105179);

INSERT INTO trunkline.tokens VALUES ('3d9f4cc60887', '3fa52b142d03f208df8cf0d82b5f1159890dbc4a25b87e08a6a243666c7b1e74', 'ada', '["staff"]', 1798738303292, NULL, NULL);
INSERT INTO trunkline.tokens VALUES ('7b8bfe5da810', 'cd547da166dda945ab7b1f084bdb0f0344de9824756f208b601e01ae4f934e80', 'sam', '["security"]', 1798738303340, 1806514303340, NULL);
INSERT INTO trunkline.tokens VALUES ('27ac3f3b5df5', '691fe0117e50aea5fbd5315961ab5bb96cf14957bee26a2d0d1fef47c96887b1', 'bob', '["staff"]', 1798738303385, NULL, 1798738303430);

INSERT INTO trunkline.trunkline_schema VALUES (1);

ALTER TABLE ONLY trunkline.approvals
    ADD CONSTRAINT approvals_binding_key UNIQUE (binding);

ALTER TABLE ONLY trunkline.approvals
    ADD CONSTRAINT approvals_pkey PRIMARY KEY (id);

ALTER TABLE ONLY trunkline.chains
    ADD CONSTRAINT chains_pkey PRIMARY KEY (id);

ALTER TABLE ONLY trunkline.heirs
    ADD CONSTRAINT heirs_pkey PRIMARY KEY (origin, share, generation);

ALTER TABLE ONLY trunkline.members
    ADD CONSTRAINT members_pkey PRIMARY KEY (name);

ALTER TABLE ONLY trunkline.nonces
    ADD CONSTRAINT nonces_pkey PRIMARY KEY (nonce);

ALTER TABLE ONLY trunkline.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (hash);

ALTER TABLE ONLY trunkline.tokens
    ADD CONSTRAINT tokens_hash_key UNIQUE (hash);

ALTER TABLE ONLY trunkline.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (id);

CREATE INDEX approvals_by_expiry ON trunkline.approvals USING btree (expires);

CREATE INDEX approvals_by_principal ON trunkline.approvals USING btree (principal_hash);

CREATE INDEX nonces_by_expiry ON trunkline.nonces USING btree (expires);

CREATE INDEX sessions_by_expiry ON trunkline.sessions USING btree (expires);


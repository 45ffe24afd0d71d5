-- A database as format 1 wrote it. Every later version must still open it, so this file never changes.
PRAGMA application_id = 1281450862;
PRAGMA user_version = 1;
CREATE TABLE patterns (name TEXT NOT NULL, parameters TEXT NOT NULL, defaults TEXT NOT NULL, hash TEXT NOT NULL,
    PRIMARY KEY (name, parameters)) STRICT;
CREATE TABLE problems (id TEXT PRIMARY KEY, family TEXT NOT NULL, pattern TEXT NOT NULL, operation INT NOT NULL,
    dtype INT NOT NULL, heads INT NOT NULL, kv_heads INT NOT NULL, dim INT NOT NULL, value_dim INT NOT NULL,
    page_size INT NOT NULL, options INT NOT NULL, batch INT NOT NULL, q_len INT NOT NULL, k_len INT NOT NULL)
    STRICT, WITHOUT ROWID;
CREATE INDEX problems_by_family ON problems (family);
CREATE TABLE choices (problem TEXT, arch INT, gpu TEXT, variant TEXT NOT NULL, program TEXT NOT NULL,
    measured_program TEXT NOT NULL, time_us REAL NOT NULL, simulated INT NOT NULL, PRIMARY KEY (problem, arch, gpu))
    STRICT, WITHOUT ROWID;
CREATE TABLE records (problem TEXT, gpu TEXT, program TEXT, variant TEXT NOT NULL, time_us REAL NOT NULL,
    relative_error REAL NOT NULL, failure TEXT NOT NULL, PRIMARY KEY (problem, gpu, program)) STRICT, WITHOUT ROWID;
CREATE TABLE programs (id TEXT PRIMARY KEY, hash TEXT NOT NULL, manifest TEXT NOT NULL) STRICT;
CREATE TABLE cubins (key TEXT PRIMARY KEY, hash TEXT NOT NULL, spill_bytes INT NOT NULL, serialised INT NOT
    NULL, data BLOB NOT NULL) STRICT;
INSERT INTO patterns VALUES ('echo', 'cap=50 window=64', 'cap=50 window=64', '13ad6438cdee8e70e4a7b5daaa439f4a');
INSERT INTO problems VALUES ('6bfcc34484722b46cdec0e2a4834b375', '2f91942703bb960c487564d6646dc562',
    '13ad6438cdee8e70e4a7b5daaa439f4a', 0, 0, 8, 2, 64, 64, 0, 0, 1, 4096, 4096);
INSERT INTO choices VALUES ('6bfcc34484722b46cdec0e2a4834b375', 90, '', 'plain:', '1bcbfc1be90c1b300f3ca07a8cc8bf40', '', 0, 0);
INSERT INTO programs VALUES ('1bcbfc1be90c1b300f3ca07a8cc8bf40', 'e478de1521bfec9515a34696d7a4c97c',
    '{"cubins":[],"launches":[],"regions":[],"preconditions":[],"inputs":[],"layout":"0"}');

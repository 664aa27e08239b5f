import KeystoreDatabase

extension Tables {
    /// Each entry takes the schema one version on. A released one never changes.
    private static let migrations: [[SQL]] = [
        [
            """
            CREATE TABLE identities (
                id TEXT PRIMARY KEY, identifier TEXT NOT NULL UNIQUE, traits TEXT NOT NULL, password BYTEA,
                created BIGINT NOT NULL)
            """,
            """
            CREATE TABLE keys (
                id TEXT PRIMARY KEY, identity TEXT REFERENCES identities, name TEXT NOT NULL, platform TEXT NOT NULL,
                verification TEXT NOT NULL, public_key BYTEA NOT NULL, state TEXT NOT NULL, secret BYTEA,
                failures BIGINT NOT NULL, counter BIGINT NOT NULL, chain TEXT NOT NULL, relaxed_until BIGINT,
                created BIGINT NOT NULL, last_login BIGINT NOT NULL)
            """,
            "CREATE INDEX keys_by_identity ON keys (identity)",
            """
            CREATE TABLE sessions (
                id TEXT PRIMARY KEY, token BYTEA NOT NULL UNIQUE,
                identity TEXT NOT NULL REFERENCES identities ON DELETE CASCADE, issued BIGINT NOT NULL,
                first_factor BIGINT NOT NULL, expires BIGINT NOT NULL)
            """,
            "CREATE INDEX sessions_by_identity ON sessions (identity)",
            "CREATE INDEX sessions_by_expiry ON sessions (expires)",
            """
            CREATE TABLE proofs (
                session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE, method TEXT NOT NULL, key TEXT NOT NULL,
                completed BIGINT NOT NULL, PRIMARY KEY (session, method, key))
            """,
            """
            CREATE TABLE flows (
                id TEXT PRIMARY KEY, purpose TEXT NOT NULL, identity TEXT, nonce BYTEA NOT NULL,
                succeeded BIGINT NOT NULL, issued BIGINT NOT NULL, expires BIGINT NOT NULL)
            """,
            "CREATE INDEX flows_by_expiry ON flows (expires)",
            """
            CREATE TABLE invitations (
                code BYTEA PRIMARY KEY, identity TEXT NOT NULL REFERENCES identities ON DELETE CASCADE,
                session TEXT REFERENCES sessions ON DELETE CASCADE, expires BIGINT NOT NULL)
            """,
            "CREATE INDEX invitations_by_identity ON invitations (identity)",
            "CREATE INDEX invitations_by_session ON invitations (session)",
            "CREATE TABLE throttles (identifier BYTEA PRIMARY KEY, failures BIGINT NOT NULL, until BIGINT NOT NULL)",
            "CREATE INDEX throttles_by_end ON throttles (until)",
            """
            CREATE TABLE deliveries (
                id TEXT NOT NULL, hook TEXT NOT NULL, event TEXT NOT NULL, body TEXT NOT NULL, attempts BIGINT NOT NULL,
                due BIGINT NOT NULL, position BIGINT NOT NULL, PRIMARY KEY (id, hook))
            """,
            "CREATE INDEX deliveries_by_time ON deliveries (due)",
        ],
        [
            "ALTER TABLE identities ADD COLUMN needs_invitation BIGINT NOT NULL DEFAULT 0",
            "ALTER TABLE keys ADD COLUMN provenance TEXT NOT NULL DEFAULT ''",
            "CREATE TABLE familiar (address BYTEA PRIMARY KEY, expires BIGINT NOT NULL)",
            "CREATE INDEX familiar_by_expiry ON familiar (expires)",
            "ALTER TABLE identities ADD COLUMN state TEXT NOT NULL DEFAULT 'active'",
            "ALTER TABLE invitations ADD COLUMN lasts BIGINT NOT NULL DEFAULT 600",
            "CREATE INDEX invitations_by_expiry ON invitations (expires)",
            "ALTER TABLE keys ADD COLUMN machine TEXT",
            "CREATE INDEX keys_by_machine ON keys (machine)",
            "CREATE TABLE machines (id TEXT PRIMARY KEY, name TEXT, state TEXT NOT NULL)",
            "CREATE INDEX machines_by_name ON machines (name, id)",
            """
            CREATE TABLE tenants (
                machine TEXT NOT NULL, identity TEXT NOT NULL REFERENCES identities ON DELETE CASCADE,
                PRIMARY KEY (machine, identity))
            """,
            "CREATE INDEX tenants_by_identity ON tenants (identity)",
            """
            CREATE TABLE links (
                code BYTEA PRIMARY KEY, session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
                return_to TEXT NOT NULL, expires BIGINT NOT NULL)
            """,
            "CREATE INDEX links_by_session ON links (session)",
            """
            CREATE TABLE cookies (
                token BYTEA PRIMARY KEY, session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
                origin TEXT NOT NULL, position BIGINT NOT NULL)
            """,
            "CREATE INDEX cookies_by_session ON cookies (session, origin)",
        ],
    ]

    /// Within a transaction, so that a crash leaves the old version or the new.
    func migrate() throws {
        try sql.lock(.schema)
        try sql.execute("CREATE TABLE IF NOT EXISTS meta (name TEXT PRIMARY KEY, value TEXT NOT NULL)")
        let version = try Int(settle("version", as: "0")).flatMap { $0 < 0 ? nil : $0 }.orDamaged()
        guard version <= Self.migrations.count else {
            throw SetupError(
                "the database is of version \(version), from a newer devicebind-server",
                nextStep: "Install that one again, or restore a backup.")
        }
        guard version < Self.migrations.count else { return }
        for statement in Self.migrations[version...].joined() { try sql.execute(statement) }
        try sql.execute("UPDATE meta SET value = \(String(Self.migrations.count)) WHERE name = 'version'")
    }

    func meta(_ name: String) throws -> String? {
        try sql.rows("SELECT value FROM meta WHERE name = \(name)").first?.text(0)
    }

    /// Stores the value unless there is one, and returns the one that stands.
    func settle(_ name: String, as value: String) throws -> String {
        try sql.execute("INSERT INTO meta VALUES (\(name), \(value)) ON CONFLICT DO NOTHING")
        return try meta(name).orDamaged()
    }

    /// Deletes some of what has expired, and returns whether there may be more.
    func sweep() throws -> Bool {
        let batch = 1000
        let flows = now - Flow.keptSeconds
        let throttles = now - Self.throttleMemorySeconds
        let statements: [SQL] = [
            "DELETE FROM flows WHERE id IN (SELECT id FROM flows WHERE expires <= \(flows) LIMIT \(batch))",
            "DELETE FROM sessions WHERE id IN (SELECT id FROM sessions WHERE expires <= \(now) LIMIT \(batch))",
            "DELETE FROM invitations WHERE expires <= \(now)",
            "DELETE FROM links WHERE expires <= \(now)",
            """
            DELETE FROM familiar WHERE expires <= \(now)
                AND address IN (SELECT address FROM familiar WHERE expires <= \(now) LIMIT \(batch))
            """,
            """
            DELETE FROM throttles WHERE until <= \(throttles)
                AND identifier IN (SELECT identifier FROM throttles WHERE until <= \(throttles) LIMIT \(batch))
            """,
        ]
        return try statements.map { try sql.execute($0) }.contains(batch)
    }
}

import KeystoreAttestation
import KeystoreDatabase
import KeystoreDeviceAuthn
import KeystoreJSON
import KeystoreText

/// A TPM that an administrator has listed or revoked. Any other has no row.
package struct Machine: JSONEncodable {
    package enum State: String {
        case listed, revoked
    }

    /// A key that is enrolled on it.
    package struct Key: JSONEncodable {
        let id: KeyID
        let identity: UUID
        package let lastLogin: Int

        package var json: JSON {
            JSON(["client_key_id": id, "identity_id": identity, "last_login_at": Timestamp.format(lastLogin)])
        }
    }

    package let id: MachineID
    /// Nil for one that was revoked without ever being listed.
    package let name: String?
    package let state: State
    /// Only `Tables.withKeys` fills it.
    package var keys: [Key] = []

    package var json: JSON {
        JSON(["id": id.text, "name": name?.json ?? .null, "state": state.rawValue, "keys": keys])
    }
}

extension Tables {
    /// Whatever changes the list, or adds a key, holds this lock. So no key is enrolled behind a revocation's back.
    func lockMachines() throws { try sql.lock(.machines) }

    func machine(_ id: MachineID) throws -> Machine? { try machines("WHERE id = \(id.text)").first }

    func machines(named name: String?, after last: MachineID?, limit: Int) throws -> [Machine] {
        let filter: SQL = name.map { "name = \($0) AND " } ?? ""
        return try machines("WHERE \(filter)id > \(last?.text ?? "") ORDER BY id LIMIT \(limit)")
    }

    func save(_ machine: Machine) throws {
        try sql.execute(
            """
            INSERT INTO machines VALUES (\(machine.id.text), \(machine.name), \(machine.state.rawValue))
                ON CONFLICT (id) DO UPDATE SET name = excluded.name, state = excluded.state
            """)
    }

    func deleteMachine(_ id: MachineID) throws { try sql.execute("DELETE FROM machines WHERE id = \(id.text)") }

    /// It outlasts the key, so that a thief who removes that still loses the sessions at the revocation.
    func addTenant(_ identity: UUID, to machine: MachineID) throws {
        try sql.execute("INSERT INTO tenants VALUES (\(machine.text), \(identity.text)) ON CONFLICT DO NOTHING")
    }

    /// The identities that have enrolled a key there since its last revocation.
    func tenants(of machine: MachineID) throws -> [UUID] {
        try sql.rows("SELECT identity FROM tenants WHERE machine = \(machine.text)").map {
            try $0.text(0).flatMap(UUID.init).orDamaged()
        }
    }

    func forgetTenants(of machine: MachineID) throws {
        try sql.execute("DELETE FROM tenants WHERE machine = \(machine.text)")
    }

    func withKeys(_ machine: Machine) throws -> Machine {
        var machine = machine
        machine.keys = try sql.rows(
            "SELECT id, identity, last_login FROM keys WHERE machine = \(machine.id.text) ORDER BY created, id"
        ).map { row in
            try Machine.Key(
                id: row.text(0).flatMap(KeyID.init).orDamaged(), identity: row.text(1).flatMap(UUID.init).orDamaged(),
                lastLogin: row.integer(2).orDamaged())
        }
        return machine
    }

    func countKeysWithoutMachine() throws -> Int {
        try sql.rows("SELECT count(*) FROM keys WHERE machine IS NULL AND identity IS NOT NULL").first.orDamaged()
            .integer(0).orDamaged()
    }

    private func machines(_ condition: SQL) throws -> [Machine] {
        try sql.rows("SELECT id, name, state FROM machines \(condition)").map { row in
            try Machine(
                id: row.text(0).flatMap(MachineID.init).orDamaged(), name: row.text(1),
                state: row.text(2).flatMap(Machine.State.init).orDamaged())
        }
    }
}

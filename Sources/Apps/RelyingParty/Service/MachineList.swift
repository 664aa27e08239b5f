import KeystoreAttestation
import KeystorePOSIX
import KeystoreText

/// What an administrator does to machines, over HTTP or on the command line.
package struct MachineList {
    static let unknownMachine: APIError = APIError(
        404, "There is no such machine.", nextStep: "See 'devicebind-server machine list'.")
    private static let batch: Int = 1000

    private let store: Store

    package init(_ store: Store) { self.store = store }

    /// Lists a machine, or renames it.
    package func add(_ text: String, name: String) throws -> Machine {
        let id = try Self.id(text)
        try Self.check(name: name)
        return try changing { tables in
            // Otherwise a nightly import would bring a stolen machine back.
            guard try tables.machine(id)?.state != .revoked else {
                throw APIError(
                    409, "This machine is revoked, and must be deleted before it can be listed.",
                    nextStep: "If it is safe again, run 'devicebind-server machine delete ID'.")
            }
            let machine = Machine(id: id, name: name, state: .listed)
            try tables.save(machine)
            return try tables.withKeys(machine)
        }
    }

    func machine(_ id: MachineID) throws -> Machine {
        guard let found = try store.use({ try $0.machine(id).map($0.withKeys) }) else { throw Self.unknownMachine }
        return found
    }

    /// By id.
    func page(named name: String?, after last: MachineID?, size: Int) throws -> (machines: [Machine], hasMore: Bool) {
        try name.map(Self.check)
        return try store.use { tables in
            let found = try tables.machines(named: name, after: last, limit: size + 1)
            return (try found.prefix(size).map(tables.withKeys), found.count > size)
        }
    }

    package func forEachPage(_ body: ([Machine]) throws -> Void) throws {
        var last: MachineID?
        while case let found = try page(named: nil, after: last, size: Self.batch).machines, let end = found.last {
            try body(found)
            last = end.id
        }
    }

    /// Revokes the machine with this id, or all with this name. Returns them, and how many keys they have lost.
    package func revoke(_ idOrName: String) throws -> (machines: [Machine], keys: Int) {
        try changing { try Self.revoke(idOrName, in: $0) }
    }

    static func revoke(_ idOrName: String, in tables: Tables) throws -> (machines: [Machine], keys: Int) {
        let machines = try find(idOrName, in: tables).map { Machine(id: $0.id, name: $0.name, state: .revoked) }
        guard !machines.isEmpty else { throw unknownMachine }
        return (machines, try machines.map { try revoke($0, in: tables) }.reduce(0, +))
    }

    /// Forgets a revoked machine.
    package func delete(_ text: String) throws {
        let id = try Self.id(text)
        try changing { tables in
            guard let machine = try tables.machine(id) else { throw Self.unknownMachine }
            guard machine.state == .revoked else {
                throw APIError(
                    409, "Only a revoked machine can be deleted.",
                    nextStep: "Run 'devicebind-server machine revoke ID' first.")
            }
            try tables.deleteMachine(machine.id)
        }
    }

    private static func id(_ text: String) throws(APIError) -> MachineID {
        guard let id = MachineID(text) else {
            throw APIError(
                400, "This takes a machine's id, which has 64 hexadecimal digits.",
                nextStep: "See 'keystorectl machine-id' on the machine, or 'devicebind-server machine list'.")
        }
        return id
    }

    private static func check(name: String) throws(APIError) {
        guard (1...63).contains(name.utf8.count),
            name.utf8.allSatisfy("abcdefghijklmnopqrstuvwxyz0123456789.-".utf8.contains)
        else { throw APIError(400, "A machine's name is 1 to 63 of a-z, 0-9, '.' and '-'.") }
    }

    private static func find(_ idOrName: String, in tables: Tables) throws -> [Machine] {
        guard let id = MachineID(idOrName) else {
            return try tables.machines(named: idOrName.lowercased(), after: nil, limit: .max)
        }
        if let known = try tables.machine(id) { return [known] }
        return try tables.tenants(of: id).isEmpty ? [] : [Machine(id: id, name: nil, state: .revoked)]
    }

    private static func revoke(_ machine: Machine, in tables: Tables) throws -> Int {
        try tables.save(machine)
        var count = 0
        for id in try tables.tenants(of: machine.id) where try tables.identity(id, locking: true) != nil {
            let keys = try tables.keys(of: id).filter { $0.machine == machine.id }
            try keys.forEach(tables.remove)
            count += keys.count
            // Any session, the password and an invitation in the mail may all lie on this machine.
            try tables.endSessions(of: id)
            try tables.revokeInvitations(of: id)
            try tables.setNeedsInvitation(true, for: id)
        }
        try tables.forgetTenants(of: machine.id)
        return count
    }

    private func changing<Result>(_ body: (Tables) throws -> Result) throws -> Result {
        try store.transaction { tables in
            try tables.lockMachines()
            return try body(tables)
        }
    }
}

import KeystoreAttestation
import KeystoreJSON

/// The admin listener's routes for machines.
extension Exchange {
    private var machines: MachineList { MachineList(store) }

    func putMachine() throws -> Response {
        let body = try request.json()
        try body.refuseFields(beyond: ["name"])
        var fields = try Fields(body, .ignoreUnknown)
        return Response(try machines.add(idInPath, name: fields.required("name")))
    }

    func listMachines() throws -> Response {
        let (size, last) = try paging(by: MachineID.init)
        // An empty one is refused, and does not list them all.
        let name = request.parameters("name").first
        let (page, hasMore) = try machines.page(named: name, after: last, size: size)
        return paged(
            page, size: size, next: hasMore ? page.last?.id.text : nil, filter: name.map { "&name=\($0)" } ?? "")
    }

    func showMachine() throws -> Response { Response(try machines.machine(machineInPath())) }

    func revokeMachine() throws -> Response {
        let revoked = try machines.revoke(machineInPath().text)
        countRemovals(revoked.keys)
        return Response(revoked.machines.first?.json ?? .null)
    }

    func deleteMachine() throws -> Response {
        try machines.delete(machineInPath().text)
        return .noContent
    }

    private func machineInPath() throws(APIError) -> MachineID {
        guard let id = MachineID(idInPath) else { throw MachineList.unknownMachine }
        return id
    }
}

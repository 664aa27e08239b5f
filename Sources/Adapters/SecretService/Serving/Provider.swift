import DBus
import KeystoreAPI
import KeystoreClient
import KeystorePOSIX

/// Serves `org.freedesktop.secrets`, and the portal's backend, from the caller's secrets in the daemon.
///
/// One thread takes the calls in turn, and none of them waits for the user. What must wait runs in `background`: a prompt,
/// the watch on the lock, and a write to a sandbox. An app takes a missing item for a first start and replaces its key, so a
/// failure is always an error, and never an empty result.
package final class Provider {
    /// What one client has open. It ends when the client leaves the bus.
    struct Client {
        var sessions: [String: Session] = [:]
        var prompts: [String: Prompt] = [:]
    }

    let bus: Bus
    let keyring: Keyring
    /// For calls that may wait for the user.
    let waiting: Keystore
    let background: Background
    let log: @Sendable (String) -> Void
    /// By unique name.
    var clients: [String: Client] = [:]
    var lockNews: LockNews = LockNews()
    /// As the present call found it.
    var userState: UserState?
    /// How many writes to each app are under way.
    var portalWrites: [String: Int] = [:]
    private let patience: Patience
    private var lastProblem: String?

    /// Nil if another process has the name. The daemon need not be running.
    package init?(
        onBusAt address: String, daemon socket: String, policy: Policy, log: @escaping @Sendable (String) -> Void
    )
        throws
    {
        bus = try Bus(at: address)
        patience = Patience(on: bus)
        let keystore = Keystore(socket: socket) { [patience] socket, _ in patience.awaitReply(on: socket) }
        keyring = Keyring(stored: StoredRecords(keystore: keystore, patience: patience), policy: policy)
        waiting = Keystore(socket: socket)
        background = try Background()
        self.log = log
        guard try bus.serve(as: [Names.own, Names.bus]) else { return nil }
    }

    /// Returns once `stop` can be read.
    package func serve(until stop: Descriptor) throws {
        while !stop.canBeRead {
            for result in background.takeResults() {
                begin(at: Clocks.monotonic)
                do { try result(self) } catch { log("\(error)") }
            }
            switch try bus.nextEvent() {
            case .call(let call): try answer(call)
            case .signal(let signal): if let name = signal.departure { clients[name] = nil }
            case nil: try bus.wait(until: nil, or: [stop, background.ready])
            }
            Threads.wipeStack()
        }
    }

    private func begin(at arrival: Duration) {
        patience.begin(at: arrival)
        userState = nil
    }

    private func answer(_ call: BusCall) throws(BusError) {
        begin(at: call.arrival)
        do {
            if let results = try perform(call) { try bus.reply(to: call, results) }
            if patience.wasAnswered { lastProblem = nil }
        } catch {
            let refusal = ServiceError(error)
            if refusal.name == BusError.noReply, lastProblem != refusal.description {
                log(refusal.description)
                lastProblem = refusal.description
            }
            try bus.refuse(call, as: refusal.name, saying: refusal.description)
        }
        // Watching starts a daemon that was stopped, so it is only taken up once that runs anyway.
        if patience.wasAnswered { watchLock() }
    }

    private func perform(_ call: BusCall) throws -> [BusValue]? {
        if call.method == "Introspect" { return [.string(try introspection(of: call.path))] }
        guard let object = ObjectPath(call.path) else { throw ServiceError.noSuchObject }
        let interfaces = Interface.all(of: object).filter { [$0.name, ""].contains(call.interface) }
        guard let method = interfaces.flatMap(\.methods).first(where: { $0.name == call.method }) else {
            throw ServiceError(.unknownMethod, "This object has no such method. Introspect lists those that it has.")
        }
        guard call.signature == method.takes.joined() else {
            throw ServiceError(.invalidArguments, "\(method.name) takes the signature '\(method.takes.joined())'.")
        }
        guard let arguments = try? call.arguments() else {
            throw ServiceError(.invalidArguments, "The call has too many values, or text with a Unicode noncharacter.")
        }
        let request = Request(call: call, object: object, arguments: arguments)
        do {
            return try method.run(self)(request)
        } catch {
            guard ServiceError(error).name == BusError.noReply, let results = try stall(request) else { throw error }
            return results
        }
    }

    /// Items are left out of the tree: some libraries introspect before each call, which must not list them all.
    private func introspection(of path: String) throws -> String {
        let collections = try path == "\(ObjectPath.root)/collection" ? keyring.collectionNames() : []
        let below = [ObjectPath.portal.description, "\(ObjectPath.root)/collection"].compactMap { leaf in
            leaf.hasPrefix(path == "/" ? path : path + "/")
                ? leaf.dropFirst(path.count).split(separator: "/").first : nil
        }
        let interfaces = ObjectPath(path).map(Interface.all) ?? []
        let children = Set(collections + below.map(String.init)).sorted().map { "<node name=\"\($0)\"/>\n" }
        return "<node>\n\(interfaces.map(\.xml).joined())\(children.joined())</node>\n"
    }

    // MARK: What a path names

    enum Target {
        case collection(Collection)
        case item(Item)

        var record: Secret {
            switch self {
            case .collection(let collection): collection.record
            case .item(let item): item.record
            }
        }

        var path: String {
            switch self {
            case .collection(let collection): collection.path
            case .item(let item): item.path
            }
        }
    }

    /// Nil only if the daemon says that there is none.
    func target(at object: ObjectPath?) throws -> Target? {
        switch object {
        case .collection(let container): try keyring.collection(at: container).map(Target.collection)
        case .item(let container, let id):
            try keyring.name(of: container).flatMap { try keyring.item(id, of: $0) }.map(Target.item)
        case .service, .session, .prompt, .portal, nil: nil
        }
    }

    func collection(at object: ObjectPath?) throws -> Collection {
        guard case .collection(let collection) = try target(at: object) else { throw ServiceError.noSuchObject }
        return collection
    }

    func item(at object: ObjectPath?) throws -> Item {
        guard case .item(let item) = try target(at: object) else { throw ServiceError.noSuchObject }
        return item
    }
}

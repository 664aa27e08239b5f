import DBus
import KeystoreAPI
import KeystoreClient
import KeystoreCryptography
import KeystorePOSIX
import KeystoreText

/// Unlocking. A prompt shows nothing itself: it reads a locked record, and the daemon has the user's prompter ask.
extension Provider {
    struct Prompt {
        /// As the client gave them.
        let paths: [String]
        /// Set once it has begun. Closing this calls off the read, and with it the question.
        var lifeline: Descriptor?
        var isNeverDismissed: Bool = false
    }

    /// For one client, begun or not.
    private static let mostPrompts: Int = 1024
    /// For all clients. Each takes a connection to the daemon.
    private static let mostBegun: Int = 64

    func unlock(_ request: Request) throws -> [BusValue] {
        let found = try request.paths(0).compactMap { path in
            try target(at: ObjectPath(path)).map { (path: path, isLocked: try isLocked($0)) }
        }
        let unlocked = BusValue.paths(found.filter { !$0.isLocked }.map(\.path))
        guard found.contains(where: \.isLocked) else { return [unlocked, .path(ObjectPath.none)] }
        // libsecret takes a prompt's result for the whole answer, so that lists those too that were unlocked already.
        return [unlocked, try makePrompt(for: found.map(\.path), request)]
    }

    func makePrompt(for paths: [String], _ request: Request) throws -> BusValue {
        guard clients[request.call.sender]?.prompts.count ?? 0 < Self.mostPrompts else {
            throw ServiceError(.limitsExceeded, "A client may have \(Self.mostPrompts) prompts. Dismiss some.")
        }
        let path = ObjectPath.prompt(id: try Random.bytes(8).hex).description
        clients[request.call.sender, default: Client()].prompts[path] = Prompt(paths: paths)
        return .path(path)
    }

    func prompt(_ request: Request) throws -> [BusValue] {
        let client = request.call.sender
        let path = request.call.path
        guard var prompt = clients[client]?.prompts[path] else { throw ServiceError.noSuchObject }
        guard prompt.lifeline == nil else { return [] }
        guard clients.values.lazy.flatMap(\.prompts.values).count(where: { $0.lifeline != nil }) < Self.mostBegun else {
            throw KeystoreError.backendUnavailable(reason: "\(Self.mostBegun) prompts are open. Answer one first.")
        }
        prompt.isNeverDismissed = isChromium(client)
        try ask(&prompt, at: path, of: client)
        clients[client]?.prompts[path] = prompt
        return []
    }

    private func ask(_ prompt: inout Prompt, at path: String, of client: String) throws {
        let isNeverDismissed = prompt.isNeverDismissed
        let names = Result { try gates(before: prompt.paths) }
        if !isNeverDismissed { _ = try names.get() }
        let (lifeline, watched) = try UnixSocket.pair(named: "a prompt")
        let keystore = waiting.asking(for: bus.process(behind: client)).serving(watched)
        try background.run { [log] in
            let before = isNeverDismissed ? try? keystore.userState() : nil
            do {
                for name in try names.get() { _ = try keystore.secret(name) }
                return { try $0.complete(path, of: client, isUnlocked: true) }
            } catch KeystoreError.cancelled {
                return { _ in }
            } catch {
                // The API has no way to tell the client why.
                log("\(isNeverDismissed ? "a browser waits for its key" : "an app's prompt is dismissed"). \(error)")
                guard isNeverDismissed else { return { try $0.complete(path, of: client, isUnlocked: false) } }
            }
            Self.awaitChange(from: before, in: keystore, while: watched)
            return { provider in
                guard var prompt = provider.clients[client]?.prompts[path] else { return }
                try provider.ask(&prompt, at: path, of: client)
                provider.clients[client]?.prompts[path] = prompt
            }
        }
        prompt.lifeline = lifeline
    }

    func dismiss(_ request: Request) throws -> [BusValue]? {
        guard clients[request.call.sender]?.prompts[request.call.path] != nil else { throw ServiceError.noSuchObject }
        try bus.reply(to: request.call, [])
        try complete(request.call.path, of: request.call.sender, isUnlocked: false)
        return nil
    }

    /// The records whose reading unlocks these objects. An item's is its collection's, unless it asks for more.
    private func gates(before paths: [String]) throws -> [String] {
        var names: [String] = []
        var seen: Set<String> = []
        for target in try paths.compactMap({ try target(at: ObjectPath($0)) }) where try isLocked(target) {
            let collection: Collection? =
                switch target {
                case .collection(let collection): collection
                case .item(let item): try keyring.collection(named: item.collection)
                }
            var name = target.record.name
            let policy = target.record.policy
            if let collection, policy == collection.record.policy, policy.authentication == nil {
                name = try keyring.store(collection).record.name
            }
            if seen.insert(name).inserted { names.append(name) }
        }
        return names
    }

    /// libsecret skips the items that it believes to be locked, so it hears of those before it hears of the prompt.
    private func complete(_ path: String, of client: String, isUnlocked: Bool) throws {
        guard let prompt = clients[client]?.prompts.removeValue(forKey: path) else { return }
        if isUnlocked { try? announceLock() }
        try bus.emit(
            "Completed", of: Names.prompt, at: path,
            [.bool(!isUnlocked), .variant(.paths(isUnlocked ? prompt.paths : []))])
    }
}

import DBus
import KeystoreAPI
import KeystoreCryptography
import KeystorePOSIX
import SecretMemory

/// Another provider's end of a transfer, through the same API. Every call goes to the process that had the name at first.
final class ProviderShelf: Shelf {
    /// For the user to answer the provider's own dialog.
    private static let promptTime: Duration = .seconds(300)

    private let bus: Bus
    private let service: BusObject
    private let session: Session

    init(_ owner: String, on bus: Bus) throws {
        self.bus = bus
        service = BusObject(owner: owner, path: ObjectPath.root, interface: Names.service)
        let key = try Oakley2Key()
        let input = BusValue.bytes(SecretBytes(copying: try key.publicValue))
        let opened = try bus.call("OpenSession", on: service, [.string(Session.encrypted), .variant(input)])
        session = try Session(at: opened[1]?.string ?? "", agreedBy: key, with: opened[0])
    }

    func collections() throws -> [ShelvedCollection] {
        let chosen = try alias(Names.defaultAlias)
        let volatile = try alias(Keyring.session)
        return try paths("Collections", of: service).filter { $0 != volatile }.map { path in
            var collection = try describe(path)
            collection.isDefault = path == chosen
            return collection
        }
    }

    func makeCollection(like model: ShelvedCollection) throws -> ShelvedCollection {
        // gnome-keyring names a collection after its label, and unlocks only `login` when the user logs in.
        let label = model.name == Keyring.login ? Keyring.login : model.label
        let properties = BusValue.dictionary(["\(Names.collection).Label": .string(label)])
        let made = try result(of: call("CreateCollection", on: service, [properties, .string("")]))?.string
        guard let made else { throw Obstacle("the provider's dialog for a new collection was dismissed") }
        return try describe(made)
    }

    func makeDefault(_ collection: ShelvedCollection) throws {
        try call("SetAlias", on: service, [.string(Names.defaultAlias), .path(collection.handle)])
    }

    func unlock(_ collection: ShelvedCollection) throws { try unlock(object(collection.handle, Names.collection)) }

    func items(of collection: ShelvedCollection, unreadable: (String) -> Void) throws -> [ShelvedItem] {
        try paths("Items", of: object(collection.handle, Names.collection)).compactMap { path in
            do {
                return try item(at: path)
            } catch BusError.malformed {
                unreadable(path)
                return nil
            }
        }
    }

    /// KeePassXC locks items one by one.
    func content(of item: ShelvedItem) throws -> Content {
        let object = object(item.handle, Names.item)
        try unlock(object)
        return try session.decode(call("GetSecret", on: object, [.path(session.path)])[0])
    }

    /// It never asks for `replace`, with which gnome-keyring overwrites any item that has these attributes and more.
    func write(_ item: ShelvedItem, _ content: Content, to collection: ShelvedCollection, replacing old: ShelvedItem?)
        throws -> ShelvedItem
    {
        if let old {
            // A provider keeps no earlier value. So that goes into an item of its own, which no app will find.
            let loser = ShelvedItem(
                handle: "", label: "\(old.label) (replaced by keystorectl)",
                attributes: SecretAttributes(old.attributes.pairs.map { ("replaced:" + $0.name, $0.value) }),
                created: 0, modified: 0)
            _ = try write(loser, self.content(of: old), to: collection, replacing: nil)
            try call("SetSecret", on: object(old.handle, Names.item), [session.encode(content)])
            try call(
                "Set", on: object(old.handle, Bus.propertiesInterface),
                [.string(Names.item), .string("Label"), .variant(.string(item.label))])
            return try self.item(at: old.handle)
        }
        let properties = BusValue.dictionary([
            "\(Names.item).Label": .string(item.label), "\(Names.item).Attributes": .strings(item.attributes.pairs),
        ])
        let reply = try call(
            "CreateItem", on: object(collection.handle, Names.collection),
            [properties, session.encode(content), .bool(false)])
        guard let path = try result(of: reply)?.string else { throw Obstacle("the provider's dialog was dismissed") }
        return try self.item(at: path)
    }

    private func unlock(_ object: BusObject) throws {
        guard try property("Locked", of: object).bool != false else { return }
        _ = try result(of: call("Unlock", on: service, [.paths([object.path])]))
        guard try property("Locked", of: object).bool == false else { throw Obstacle("it stays locked") }
    }

    private func describe(_ path: String) throws -> ShelvedCollection {
        let object = object(path, Names.collection)
        return try ShelvedCollection(
            name: Files.name(of: path), label: property("Label", of: object).string ?? "", handle: path,
            created: Self.time(try? property("Created", of: object)),
            modified: Self.time(try? property("Modified", of: object)))
    }

    private func item(at path: String) throws -> ShelvedItem {
        let all = try call("GetAll", on: object(path, Bus.propertiesInterface), [.string(Names.item)])[0]
        guard let label = all?["Label"]?.string, let attributes = try? all?["Attributes"]?.asAttributes() else {
            throw BusError.malformed(method: "GetAll")
        }
        return ShelvedItem(
            handle: path, label: label, attributes: attributes, created: Self.time(all?["Created"]),
            modified: Self.time(all?["Modified"]))
    }

    private static func time(_ value: BusValue?) -> Int { min(Int(clamping: value?.uint64 ?? 0), Limits.latestTime) }

    // MARK: The bus

    private func object(_ path: String, _ interface: String) -> BusObject {
        service.sibling(at: path, interface: interface)
    }

    private func alias(_ name: String) throws -> String? {
        try call("ReadAlias", on: service, [.string(name)])[0]?.string
    }

    private func property(_ name: String, of target: BusObject) throws -> BusValue {
        let reply = try call(
            "Get", on: object(target.path, Bus.propertiesInterface), [.string(target.interface), .string(name)])
        guard let value = reply[0] else { throw BusError.malformed(method: "Get") }
        return value
    }

    private func paths(_ name: String, of target: BusObject) throws -> [String] {
        guard let values = try property(name, of: target).list else { throw BusError.malformed(method: "Get") }
        return values.compactMap(\.string)
    }

    /// Signals that came before it are dropped, or they would pile up.
    @discardableResult
    private func call(_ method: String, on object: BusObject, _ arguments: [BusValue]) throws -> BusValue {
        while try bus.nextSignal() != nil {}
        return try bus.call(method, on: object, arguments)
    }

    /// A reply has a result and a prompt. If there is a prompt, that gives the result. Nil if it was dismissed.
    private func result(of reply: BusValue) throws -> BusValue? {
        guard let path = reply[1]?.string, path != ObjectPath.none else { return reply[0] }
        let prompt = object(path, Names.prompt)
        try call("Prompt", on: prompt, [.string("")])
        let deadline = Clocks.monotonic + Self.promptTime
        while Clocks.monotonic < deadline {
            guard let signal = try bus.nextSignal() else {
                try bus.wait(until: deadline, or: [])
                continue
            }
            if signal.changesOwner(of: Names.bus) { throw BusError.absent(service: Names.bus) }
            guard signal.source == prompt, signal.name == "Completed" else { continue }
            return signal.arguments[0]?.bool == false ? signal.arguments[1] : nil
        }
        try call("Dismiss", on: prompt, [])
        return nil
    }
}

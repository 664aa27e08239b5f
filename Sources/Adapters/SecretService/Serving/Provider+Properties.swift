import DBus
import KeystoreAPI

/// `org.freedesktop.DBus.Properties`.
extension Provider {
    func getProperty(_ request: Request) throws -> [BusValue] {
        let name = try property(of: request)
        return [.variant(try value(of: name, of: existingTarget(of: request)))]
    }

    func getAllProperties(_ request: Request) throws -> [BusValue] {
        let names = try interface(of: request).properties.map(\.key)
        let target = try existingTarget(of: request)
        return [.dictionary(try names.reduce(into: [:]) { $0[$1] = try value(of: $1, of: target) })]
    }

    func setProperty(_ request: Request) throws -> [BusValue] {
        let name = try property(of: request)
        guard Interface.writable.contains(name), let target = try existingTarget(of: request),
            let value = request.arguments[2]
        else { throw ServiceError(.propertyReadOnly, "\(name) cannot be set.") }
        let change =
            try name == "Label" ? SecretChange(label: value.asLabel()) : SecretChange(attributes: value.asAttributes())
        switch target {
        case .item(let item): try self.change(item, by: change)
        case .collection(let collection):
            try checkUnlocked(target)
            guard collection.name != Keyring.session else { throw ServiceError(.notSupported, "This label is fixed.") }
            let record = try keyring.stored.set(
                keyring.store(collection).record.name, change, policy: nil, expect: .present)
            try announceChange(
                at: collection.path, of: Names.collection,
                to: ["Label": .string(record.label), "Modified": .time(record.modified)])
            try bus.emit("CollectionChanged", of: Names.service, at: ObjectPath.root, [.path(collection.path)])
        }
        return []
    }

    func announceChange(
        at path: String, of interface: String, to values: [String: BusValue], invalidating: [String] = []
    )
        throws
    {
        try bus.emit(
            "PropertiesChanged", of: Bus.propertiesInterface, at: path,
            [.string(interface), .dictionary(values), .stringArray(invalidating)])
    }

    private func value(of name: String, of target: Target?) throws -> BusValue {
        switch (name, target) {
        case ("Collections", nil): try collectionPaths()
        case ("version", nil): .uint32(1)
        case ("Items", .collection(let collection)): .paths(try keyring.items(of: collection.name).map(\.path))
        case ("Label", let target?): .string(target.record.label)
        case ("Attributes", let target?): .strings(target.record.exactAttributes.pairs)
        case ("Created", let target?): .time(target.record.created)
        case ("Modified", let target?): .time(target.record.modified)
        case ("Locked", let target?): .bool(try tellWhetherLocked(target))
        default: throw ServiceError.noSuchObject
        }
    }

    /// Nil for an object that is neither a collection nor an item.
    private func existingTarget(of request: Request) throws -> Target? {
        switch request.object {
        case .collection: .collection(try collection(at: request.object))
        case .item: .item(try item(at: request.object))
        case .service, .session, .prompt, .portal: nil
        }
    }

    private func interface(of request: Request) throws -> Interface {
        let interface = Interface(of: request.object)
        guard [interface.name, ""].contains(request.string(0)) else {
            throw ServiceError(.unknownInterface, "This object's properties are those of \(interface.name).")
        }
        return interface
    }

    private func property(of request: Request) throws -> String {
        let names = try interface(of: request).properties.map(\.key)
        guard names.contains(request.string(1)) else {
            throw ServiceError(.unknownProperty, "This object's properties are: \(names.joined(separator: ", ")).")
        }
        return request.string(1)
    }
}

extension BusValue {
    static func time(_ seconds: Int) -> BusValue { .uint64(UInt64(clamping: seconds)) }

    func asLabel() throws -> String {
        guard let string else { throw ServiceError(.invalidArguments, "A label must be a string.") }
        return string
    }

    func asAttributes() throws -> SecretAttributes {
        guard let strings else { throw ServiceError(.invalidArguments, "Attributes must have the signature 'a{ss}'.") }
        return SecretAttributes(strings.map { ($0.name, $0.value) })
    }
}

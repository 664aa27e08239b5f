import KeystoreCBOR

/// A request of CTAP 2.0, by what it asks of the user.
enum CTAPRequest: Equatable {
    struct Registration: Equatable {
        let site: Site
        let account: Account
        let isDiscoverable: Bool
        let excluded: [[UInt8]]
        let clientDataHash: [UInt8]
    }

    struct Login: Equatable {
        let site: Site
        /// Nil asks for the site's discoverable passkeys.
        let allowed: [[UInt8]]?
        let clientDataHash: [UInt8]
    }

    case info
    case register(Registration)
    case logIn(Login)
    /// Asks, without the user, which of some credentials is here.
    case probe(Site, [[UInt8]])
    /// Asks only that the user choose this device.
    case touch(Site)

    init(decoding message: [UInt8]) throws(CTAPStatus) {
        func parameters() throws(CTAPStatus) -> Field {
            guard message.count > 1 else { throw .missingParameter }
            guard let value = try? CBOR(decoding: Array(message.dropFirst())) else { throw .invalidCBOR }
            return Field(value: value)
        }
        switch message.first {
        case 0x01: try self.init(makeCredential: parameters())
        case 0x02: try self.init(getAssertion: parameters())
        case 0x04: self = .info
        default: throw .invalidCommand
        }
    }

    private init(makeCredential fields: Field) throws(CTAPStatus) {
        let hash = try fields[1].hash
        let site = try fields[2]["id"].site
        let user = try fields[3]
        let name = try [user["name"], user["displayName"]].first { $0.value != nil }?.text ?? []
        guard let account = try Account(id: user["id"].bytes, name: name) else { throw .invalidParameter }
        let algorithms = try fields[4].publicKeyEntries.map { entry throws(CTAPStatus) in try entry["alg"].integer }
        let excluded = try fields[5].credentials ?? []
        // Browsers and libfido2 ask for a touch with a registration that they will throw away.
        let isDummy =
            site.id == ".dummy" || (site.id == "localhost" && account.name == "dummy" && account.id == [1])
        guard try !fields[8].isTouch, !isDummy else {
            self = .touch(site)
            return
        }
        guard algorithms.contains(CTAPReply.es256) else { throw .unsupportedAlgorithm }
        guard try fields[7]["up"].flag != false else { throw .invalidOption }
        self = .register(
            Registration(
                site: site, account: account, isDiscoverable: try fields[7]["rk"].flag == true, excluded: excluded,
                clientDataHash: hash))
    }

    private init(getAssertion fields: Field) throws(CTAPStatus) {
        let site = try fields[1].site
        let hash = try fields[2].hash
        let allowed = try fields[3].credentials
        let presence = try fields[5]["up"].flag
        let verification = try fields[5]["uv"].flag
        if try fields[6].isTouch {
            self = .touch(site)
        } else if presence == false, verification != true {
            self = .probe(site, allowed ?? [])
        } else {
            self = .logIn(Login(site: site, allowed: allowed, clientDataHash: hash))
        }
    }
}

/// A place in a request, which may be empty. Reading it as what it is not gives CTAP's error for that.
private struct Field {
    let value: CBOR?

    subscript(number: Int) -> Field { get throws(CTAPStatus) { try member(.integer(number)) } }

    subscript(name: String) -> Field { get throws(CTAPStatus) { try member(CBOR(name)) } }

    var integer: Int {
        get throws(CTAPStatus) { if case .integer(let number) = value { number } else { throw mismatch } }
    }

    var bytes: [UInt8] {
        get throws(CTAPStatus) { if case .bytes(let bytes) = value { bytes } else { throw mismatch } }
    }

    var text: [UInt8] {
        get throws(CTAPStatus) { if case .text(let bytes) = value { bytes } else { throw mismatch } }
    }

    var flag: Bool? {
        get throws(CTAPStatus) {
            if case .boolean(let flag) = value { flag } else if value == nil { nil } else { throw mismatch }
        }
    }

    var hash: [UInt8] {
        get throws(CTAPStatus) {
            guard try bytes.count == 32 else { throw .invalidLength }
            return try bytes
        }
    }

    var site: Site {
        get throws(CTAPStatus) {
            guard let site = try String(validating: text, as: UTF8.self).flatMap(Site.init) else {
                throw .invalidParameter
            }
            return site
        }
    }

    /// For `pinAuth`. An empty one asks for a touch, and no other can be right, since there is no PIN.
    var isTouch: Bool {
        get throws(CTAPStatus) {
            guard value != nil else { return false }
            guard try bytes.isEmpty else { throw .pinAuthInvalid }
            return true
        }
    }

    /// The elements of a list that are about public keys. A later standard may add other types.
    var publicKeyEntries: [Field] {
        get throws(CTAPStatus) {
            guard case .array(let elements) = value else { throw mismatch }
            var entries: [Field] = []
            for entry in elements.map(Field.init) where try entry["type"].text == Array(CTAPReply.credentialType.utf8) {
                entries.append(entry)
            }
            return entries
        }
    }

    /// The ids in an allow or exclude list. An empty list counts as none.
    var credentials: [[UInt8]]? {
        get throws(CTAPStatus) {
            guard value != nil, value != .array([]) else { return nil }
            return try publicKeyEntries.map { entry throws(CTAPStatus) in try entry["id"].bytes }
        }
    }

    private var mismatch: CTAPStatus { value == nil ? .missingParameter : .unexpectedType }

    private func member(_ key: CBOR) throws(CTAPStatus) -> Field {
        if case .map = value { Field(value: value?[key]) } else if value == nil { self } else { throw mismatch }
    }
}

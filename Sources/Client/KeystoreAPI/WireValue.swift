import KeystoreJSON

// The compiler's `Codable` passes over a field that it does not know, and in a policy that would be a restriction.
// So these types are coded as they travel, and are read as strictly as the daemon reads them.

extension Policy: Codable {
    /// Fails at a field or a word that this release does not know.
    public init(from decoder: any Decoder) throws { self = try WireValue.read(from: decoder) }

    /// Writes the fields as the protocol spells them.
    public func encode(to encoder: any Encoder) throws { try WireValue(json).encode(to: encoder) }
}

extension Authentication: Codable {
    /// Fails at a field or a word that this release does not know.
    public init(from decoder: any Decoder) throws { self = try WireValue.read(from: decoder) }

    /// Writes the fields as the protocol spells them.
    public func encode(to encoder: any Encoder) throws { try WireValue(json).encode(to: encoder) }
}

extension LeaseTerms: Codable {
    /// Fails at a field or a word that this release does not know.
    public init(from decoder: any Decoder) throws { self = try WireValue.read(from: decoder) }

    /// Writes the fields as the protocol spells them.
    public func encode(to encoder: any Encoder) throws { try WireValue(json).encode(to: encoder) }
}

extension SecretAttributes: Codable {
    package init(from decoder: any Decoder) throws { self = try WireValue.read(from: decoder) }

    package func encode(to encoder: any Encoder) throws { try WireValue(json).encode(to: encoder) }
}

/// Carries JSON that holds no secret through any coder whose format describes itself.
private struct WireValue: Codable {
    let json: JSON

    init(_ json: JSON) { self.json = json }

    static func read<Value: JSONDecodable>(from decoder: any Decoder) throws -> Value {
        let json = try WireValue(from: decoder).json
        do {
            return try Value(json: json, .refuseUnknown)
        } catch {
            throw DecodingError.dataCorrupted(.init(codingPath: decoder.codingPath, debugDescription: "\(error)"))
        }
    }

    init(from decoder: any Decoder) throws {
        let value = try decoder.singleValueContainer()
        if value.decodeNil() {
            json = .null
        } else if let flag = try? value.decode(Bool.self) {
            json = .bool(flag)
        } else if let number = try? value.decode(Int.self) {
            json = .integer(number)
        } else if let text = try? value.decode(String.self) {
            json = text.json
        } else if let elements = try? value.decode([WireValue].self) {
            json = .array(elements.map(\.json))
        } else {
            json = try value.decode([String: WireValue].self).mapValues(\.json).json
        }
    }

    func encode(to encoder: any Encoder) throws {
        var value = encoder.singleValueContainer()
        switch json {
        case .null: try value.encodeNil()
        case .bool(let flag): try value.encode(flag)
        case .integer, .otherNumber: try value.encode(Int(json: json, .refuseUnknown))
        case .string: try value.encode(String(json: json, .refuseUnknown))
        case .array(let elements): try value.encode(elements.map(WireValue.init))
        case .object: try value.encode([String: JSON](json: json, .refuseUnknown).mapValues(WireValue.init))
        }
    }
}

import KeystoreCryptography

/// A kind of part in a distinguished name, with the string type and the length that RFC 5280 gives it.
struct NameAttribute {
    enum StringType: UInt8 {
        case utf8 = 0x0C
        case printable = 0x13
        case ascii = 0x16
    }

    /// The first is the one that is shown.
    let names: [String]
    let id: ObjectID
    var type: StringType = .utf8
    var length: ClosedRange<Int> = 1...64

    static let all: [NameAttribute] = [
        NameAttribute(names: ["CN", "commonName"], id: [2, 5, 4, 3]),
        NameAttribute(names: ["O", "organizationName"], id: [2, 5, 4, 10]),
        NameAttribute(names: ["OU", "organizationalUnitName"], id: [2, 5, 4, 11]),
        NameAttribute(names: ["C", "countryName"], id: [2, 5, 4, 6], type: .printable, length: 2...2),
        NameAttribute(names: ["ST", "stateOrProvinceName"], id: [2, 5, 4, 8], length: 1...128),
        NameAttribute(names: ["L", "localityName"], id: [2, 5, 4, 7], length: 1...128),
        NameAttribute(names: ["street", "streetAddress"], id: [2, 5, 4, 9], length: 1...128),
        NameAttribute(names: ["postalCode"], id: [2, 5, 4, 17], length: 1...40),
        NameAttribute(names: ["title"], id: [2, 5, 4, 12]),
        NameAttribute(names: ["GN", "givenName"], id: [2, 5, 4, 42], length: 1...32_768),
        NameAttribute(names: ["SN", "surname"], id: [2, 5, 4, 4], length: 1...32_768),
        NameAttribute(names: ["serialNumber"], id: [2, 5, 4, 5], type: .printable),
        NameAttribute(names: ["UID", "userId"], id: [0, 9, 2342, 19_200_300, 100, 1, 1], length: 1...256),
        NameAttribute(names: ["DC", "domainComponent"], id: [0, 9, 2342, 19_200_300, 100, 1, 25], type: .ascii),
        NameAttribute(names: ["emailAddress", "E"], id: [1, 2, 840, 113_549, 1, 9, 1], type: .ascii, length: 1...255),
    ]

    static func named(_ name: String) throws(X509Error) -> NameAttribute {
        if let known = all.first(where: { $0.names.contains { $0.lowercased() == name.lowercased() } }) {
            return known
        }
        throw X509Error(
            "'\(name)' is not a known part of a subject",
            nextStep: "Choose from: \(all.map { $0.names[0] }.joined(separator: ", ")).")
    }

    /// The AttributeTypeAndValue.
    func encode(_ bytes: [UInt8]) throws(X509Error) -> [UInt8] {
        guard let value = String(validating: bytes, as: UTF8.self), value.unicodeScalars.allSatisfy(allows)
        else {
            let allowed: [StringType: String] = [.printable: "letters, digits and '()+,-./:=?", .ascii: "ASCII"]
            throw X509Error(
                "the subject's \(names[0]) has a character that it cannot hold",
                nextStep: "Use only \(allowed[type] ?? "UTF-8 without control characters").")
        }
        guard length.contains(value.unicodeScalars.count) else {
            let span = length.count == 1 ? "" : "\(length.lowerBound) to "
            throw X509Error(
                "the subject's \(names[0]) has \(value.unicodeScalars.count) characters",
                nextStep: "Give it \(span)\(length.upperBound).")
        }
        return DER.sequence([DER.identifier(id), [type.rawValue] + DER.text(value).dropFirst()])
    }

    private func allows(_ scalar: Unicode.Scalar) -> Bool {
        switch type {
        case .utf8: scalar.properties.generalCategory != .control
        case .ascii: (0x20...0x7E).contains(scalar.value)
        case .printable:
            scalar.isASCII
                && (scalar.properties.isAlphabetic || "0123456789 '()+,-./:=?".unicodeScalars.contains(scalar))
        }
    }
}

import SecretMemory

/// Reads the members of an object by name, and notices those that nobody asked for.
package struct Fields {
    private let members: [JSON.Member]
    private var read: IndexSet = IndexSet()
    private let strictness: Strictness

    package init(_ json: JSON, _ strictness: Strictness) throws(JSONError) {
        guard case .object(let members) = json else { throw .expected("an object") }
        self.members = members
        self.strictness = strictness
    }

    /// A null member counts as missing.
    package mutating func optional<Value: JSONDecodable>(
        _ name: String, as _: Value.Type = Value.self
    ) throws(JSONError) -> Value? {
        guard let value = take(name) else { return nil }
        do {
            return try Value(json: value, strictness)
        } catch {
            throw error.inside(name)
        }
    }

    package mutating func required<Value: JSONDecodable>(
        _ name: String, as type: Value.Type = Value.self
    ) throws(JSONError) -> Value {
        guard let value = try optional(name, as: type) else { throw .field(path: name, problem: "is missing") }
        return value
    }

    /// Call this after the last member is read, and before acting on any of them.
    package func finish() throws(JSONError) {
        guard strictness == .refuseUnknown, let index = members.indices.first(where: { !read.contains($0) }) else {
            return
        }
        let member = members[index]
        throw .field(
            path: String(decoding: member.name.utf8.prefix(64), as: UTF8.self), problem: "is not a known field")
    }

    private mutating func take(_ name: String) -> JSON? {
        guard let index = members.indices.first(where: { !read.contains($0) && members[$0].name.isIdentical(to: name) })
        else { return nil }
        read.insert(index)
        if case .null = members[index].value { return nil }
        return members[index].value
    }
}

/// Allocates nothing for an object of the usual size.
private struct IndexSet {
    private var low: UInt64 = 0
    private var high: Set<Int> = []

    func contains(_ index: Int) -> Bool { index < low.bitWidth ? low >> index & 1 == 1 : high.contains(index) }

    mutating func insert(_ index: Int) {
        if index < low.bitWidth { low |= 1 << index } else { high.insert(index) }
    }
}

/// A type that is read from the members of an object. Conforming types cannot forget to check for unknown ones.
package protocol JSONObject: JSONDecodable {
    init(from fields: inout Fields) throws(JSONError)
}

extension JSONObject {
    package init(json: JSON, _ strictness: Strictness) throws(JSONError) {
        var fields = try Fields(json, strictness)
        try self.init(from: &fields)
        try fields.finish()
    }
}

extension JSONDecodable {
    /// Reads a record that this project stored.
    package init(stored bytes: [UInt8]) throws(JSONError) {
        try self.init(json: JSON(parsing: SecretBytes(copying: bytes), maxValues: 4096), .refuseUnknown)
    }
}

extension JSONEncodable {
    /// The bytes that `init(stored:)` reads. The value must hold no secret in the clear.
    package var stored: [UInt8] { json.serialized().disclosed }
}

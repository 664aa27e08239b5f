import KeystorePOSIX

// The same calls for tasks. A cancellation does not lock the vault. `progress` is called on the call's own thread.
extension UnlockedVault {
    /// `state`, for a task.
    public func currentState() async throws -> VaultState {
        try await offload { _ in
            let state = self.state
            try Cancellation.check()
            return state
        }
    }

    /// Notes that the app has brought the data up to date with its server. Nothing else does.
    public func markSynchronised() async throws {
        try await offload { _ in try self.markSynchronised() }
    }

    /// Reads one field of a record.
    public func get(_ field: String, in record: String) async throws -> SecretBytes {
        try await offload { _ in try self.get(field, in: record) }
    }

    /// Sets a field, and makes the record if it is new.
    public func put(_ value: SecretBytes, as field: String, in record: String) async throws {
        try await offload { _ in try self.put(value, as: field, in: record) }
    }

    /// Sets fields of any number of records, by record and field, in one transaction.
    public func put(_ records: [String: [String: SecretBytes]]) async throws {
        try await offload { _ in try self.put(records) }
    }

    /// The names of a record's fields, in byte order.
    public func fields(in record: String) async throws -> [String] {
        try await offload { _ in try self.fields(in: record) }
    }

    /// All records and documents, in byte order of name.
    public func entries() async throws -> [Entry] {
        try await offload { _ in try self.entries() }
    }

    /// Removes a record or a document, on a full disk too.
    public func remove(_ name: String) async throws {
        try await offload { _ in try self.remove(name) }
    }

    /// Reads `input` to its end. A document of the same name is replaced, unless the call is cancelled.
    @discardableResult
    public func addDocument(
        _ name: String, from input: Int32, fileName: String? = nil,
        progress: @escaping @Sendable (Int) -> Void = { _ in }
    ) async throws -> DocumentInfo {
        try await offload { _ in try self.addDocument(name, from: input, fileName: fileName, progress: progress) }
    }

    /// Describes a document, and reads none of it.
    public func info(ofDocument name: String) async throws -> DocumentInfo {
        try await offload { _ in try self.info(ofDocument: name) }
    }

    /// Writes a whole document. Only authentic chunks are written, but a later one can fail: then discard the output.
    public func readDocument(
        _ name: String, to output: Int32, progress: @escaping @Sendable (Int) -> Void = { _ in }
    ) async throws {
        try await offload { _ in try self.readDocument(name, to: output, progress: progress) }
    }

    /// Reads a range of a document, without the rest. For several ranges of one version, use `withDocument`.
    public func readDocument(_ name: String, range: Range<Int>) async throws -> SecretBytes {
        try await offload { _ in try self.readDocument(name, range: range) }
    }

    /// Lends `work` the document as it is now. Do not keep it beyond the call.
    public nonisolated(nonsending) func withDocument<Value>(
        _ name: String, _ work: nonisolated(nonsending) (OpenDocument) async throws -> Value
    ) async throws -> Value {
        try await work(offload { _ in try self.document(named: name) })
    }
}

extension OpenDocument {
    /// Writes all of it. Only authentic chunks are written, but a later one can fail: then discard the output.
    public func write(to output: Int32, progress: @escaping @Sendable (Int) -> Void = { _ in }) async throws {
        try await offload { _ in try write(to: output, progress: progress) }
    }

    /// Reads a range, without the rest.
    public func read(_ range: Range<Int>) async throws -> SecretBytes {
        try await offload { _ in try read(range) }
    }
}

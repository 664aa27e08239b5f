import KeystoreDeviceAuthn
import KeystoreJSON
import SecretMemory

// Listing and removing keys.

extension Transaction {
    func devices() throws -> [Device] {
        try connection.open(.settings(token: token())).devices.map { listed in
            var device = listed
            device.isThisDevice = state.records.contains { $0.id.text == listed.id }
            return device
        }
    }

    func remove(_ text: String, usesLegacyFields: Bool) throws {
        let id = KeyID(text)?.text ?? text
        let isOwn = state.records.contains { $0.id.text == id }
        let token = try token()
        let kind: Flow.Kind = .settings(token: token)
        let flow = try connection.open(kind)
        if flow.devices.contains(where: { $0.id == id }) {
            let body =
                usesLegacyFields || state.key?.usesLegacyFields == true
                ? JSON(["method": "deviceauthn", "delete": JSON(["client_key_id": id])])
                : JSON(["method": "deviceauthn", "deviceauthn_remove": id])
            _ = try connection.submit(kind, in: flow) { _ in body }
        } else if !isOwn {
            throw DeviceBindingError.unknownDevice(id: text)
        }
        guard isOwn else { return }
        let hasSession = !hasEnded(sessionOf: token)
        try update { state in
            if state.key?.id.text == id { state.key = nil }
            if state.pending?.id.text == id { state.pending = nil }
            if !hasSession { state.session = nil }
        }
        try deleteRetiredKeys()
    }

    func forget() throws {
        // The file goes with the last of its keys.
        try update { $0 = AccountState(aliases: $0.aliases) }
        try deleteRetiredKeys()
    }

    /// A removed key takes the sessions that it opened with it.
    private func hasEnded(sessionOf token: SecretBytes) -> Bool {
        guard case .failure(let error) = Result(catching: { try session(of: token) }) else { return false }
        return error as? DeviceBindingError == .notSignedIn
    }
}

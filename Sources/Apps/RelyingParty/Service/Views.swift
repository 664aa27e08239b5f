import KeystoreAttestation
import KeystoreCryptography
import KeystoreDeviceAuthn
import KeystoreJSON
import KeystoreText
import SecretMemory

/// Why a submission was refused, as a flow's `ui.messages` says it.
struct FlowMessage: Error {
    let id: Int
    let text: String
    /// Our own name for the cause.
    let code: String?

    init(_ id: Int, _ text: String) {
        self.id = id
        self.text = text
        self.code = nil
    }
    init(code: String, _ text: String) {
        self.id = MessageID.invalidRequest
        self.text = text
        self.code = code
    }

    static let disabled: FlowMessage = FlowMessage(
        code: "disabled", "Sign-in with a device is turned off: deviceauthn is not enabled.")
}

/// The objects of Ory's API, with the fields that its SDKs need.
struct Views {
    let baseURL: String
    let configuration: Configuration

    func identity(_ identity: Identity, credentials: JSON? = nil) -> JSON {
        JSON([
            "id": identity.id, "schema_id": "default", "schema_url": "\(baseURL)/schemas/default",
            "state": identity.state.rawValue,
            "traits": identity.traits, "created_at": Timestamp.format(identity.created), "credentials": credentials,
        ])
    }

    /// For administrators. It holds no hash and no secret.
    func credentials(of identity: Identity, keys: [DeviceKey]?) -> JSON {
        let password = JSON(["type": Method.password.rawValue, "identifiers": [identity.identifier]])
        let devices = keys.map { keys in
            JSON([
                "type": Method.deviceKey.rawValue, "identifiers": keys.map(\.id),
                "config": JSON(["credentials": keys.map(credential)]),
            ])
        }
        return JSON(["password": identity.password == nil ? nil : password, "deviceauthn": devices])
    }

    func session(_ session: Session, tokenized token: SecretBytes? = nil) -> JSON {
        var methods: [JSON] = []
        for proof in session.proofs {
            let method = JSON([
                "method": proof.factor.method.rawValue, "aal": "aal\(proof.factor.level)",
                "completed_at": Timestamp.format(proof.completed),
            ])
            // An invitation has a proof for each key on which it rests.
            if methods.last?.text != method.text { methods.append(method) }
        }
        return JSON([
            "id": session.id, "active": true, "issued_at": Timestamp.format(session.issued),
            "authenticated_at": Timestamp.format(session.firstFactor), "expires_at": Timestamp.format(session.expires),
            "authenticator_assurance_level": "aal\(session.level)", "authentication_methods": methods,
            "identity": identity(session.identity), "tokenized": token.flatMap(SecretText.init),
        ])
    }

    func login(_ flow: Flow, refusal: FlowMessage? = nil) -> JSON {
        let isStepUp = flow.purpose == .stepUp
        var nodes: [JSON] = []
        if !isStepUp, configuration.allowsPasswords || configuration.allowsOpeningInvitations {
            nodes = [input("identifier", "text", in: configuration.allowsPasswords ? .password : .invitation)]
        }
        if !isStepUp, configuration.allowsPasswords { nodes += passwordNodes }
        if isStepUp ? configuration.allowsInvitations : configuration.allowsOpeningInvitations {
            nodes += [input("lookup_secret", "text", in: .invitation), submit(.invitation)]
        }
        if configuration.isEnabled, isStepUp || configuration.allowsFirstFactor { nodes += deviceNodes(flow) }
        return self.flow(
            flow, state: "choose_method", nodes: nodes, refusal: refusal,
            [
                "requested_aal": isStepUp ? "aal2" : "aal1", "refresh": flow.purpose == .refresh,
                "pin_max_attempts": configuration.pinAttempts,
            ])
    }

    func settings(
        _ flow: Flow, of owner: Identity, keys: [DeviceKey], refusal: FlowMessage? = nil, secret: SealedPINSecret? = nil
    ) -> JSON {
        let nodes =
            (configuration.isEnabled ? deviceNodes(flow) : []) + keys.map(removalNode)
            + (configuration.hasPassword(owner) ? passwordNodes : [])
        return self.flow(
            flow, state: flow.hasSucceeded ? "success" : "show_form", nodes: nodes, refusal: refusal,
            [
                "identity": identity(owner),
                "continue_with": secret.map { [JSON(["action": PINSecret.action, "data": $0])] },
            ])
    }

    private func flow(
        _ flow: Flow, state: String, nodes: [JSON], refusal: FlowMessage?,
        _ more: KeyValuePairs<String, (any JSONEncodable)?>
    ) -> JSON {
        let route = "\(baseURL)/self-service/\(flow.purpose.route)"
        let messages = refusal.map { refusal in
            let context = refusal.code.map { JSON(["code": $0]) }
            return [JSON(["id": refusal.id, "type": "error", "text": refusal.text, "context": context])]
        }
        let ui = JSON([
            "action": "\(route)?flow=\(flow.id.text)", "method": "POST", "nodes": nodes, "messages": messages,
        ])
        let common = JSON([
            "id": flow.id, "type": "api", "state": state, "request_url": "\(route)/api",
            "issued_at": Timestamp.format(flow.issued), "expires_at": Timestamp.format(flow.expires), "ui": ui,
        ])
        return .object(common.members + JSON(more).members)
    }

    private var passwordNodes: [JSON] { [input("password", "password", in: .password), submit(.password)] }

    private func deviceNodes(_ flow: Flow) -> [JSON] {
        [input(Nonce.nodeName, "hidden", in: .deviceKey, value: flow.nonce.nodeValue), submit(.deviceKey)]
    }

    private func removalNode(_ key: DeviceKey) -> JSON {
        let context = JSON([
            "client_key_id": key.id, "device_name": key.name, "created_at": Timestamp.format(key.created),
            "state": key.state.rawValue, "user_verification": key.verification,
        ])
        let label = JSON([
            "id": MessageID.keyLabel, "type": "info", "text": "Remove \(key.name)", "context": context,
        ])
        return input("deviceauthn_remove", "submit", in: .deviceKey, value: key.id.text, label: label)
    }

    private func submit(_ method: Method) -> JSON { input("method", "submit", in: method, value: method.rawValue) }

    private func input(_ name: String, _ type: String, in group: Method, value: String? = nil, label: JSON? = nil)
        -> JSON
    {
        JSON([
            "type": "input", "group": group.rawValue, "messages": JSON.array([]), "meta": JSON(["label": label]),
            "attributes": JSON(["node_type": "input", "name": name, "type": type, "value": value, "disabled": false]),
        ])
    }

    private func credential(_ key: DeviceKey) -> JSON {
        // The SDKs know no third type of device, and fail on one.
        let types: [DeviceKey.Platform: String] = [.android: "Android", .ios: "iOS"]
        return JSON([
            "version": 1, "client_key_id": key.id, "device_name": key.name, "device_type": types[key.platform],
            "public_key": Bytes(key.publicKey.der), "state": key.state.rawValue, "user_verification": key.verification,
            "created_at": Timestamp.format(key.created), "machine_id": key.machine?.text,
            "pin": key.verification == .pin ? JSON(["failed_attempts": key.failures]) : nil,
            "relaxed_attestation_expires_at": key.relaxedUntil.map(Timestamp.format),
        ])
    }
}

import KeystoreDeviceAuthn
import KeystoreJSON
import SecretMemory

/// A form that the server has opened, for a login or for settings.
struct Flow {
    enum Kind {
        case login
        case refresh(token: SecretBytes)
        case stepUp(token: SecretBytes)
        case settings(token: SecretBytes)

        var token: SecretBytes? {
            switch self {
            case .login: nil
            case .refresh(let token), .stepUp(let token), .settings(let token): token
            }
        }
    }

    let action: String
    /// Absent when the server takes no device key here.
    let nonce: Nonce?
    /// The wrong PINs in a row that lock a key. For a server that does not say, it is Kratos's default.
    let pinAttempts: Int
    let takesPassword: Bool
    /// These two are in settings flows only.
    let identity: String?
    let devices: [Device]

    func lists(_ key: KeyID) -> Bool { devices.contains { $0.id == key.text } }

    func requiredNonce() throws(DeviceBindingError) -> Nonce {
        guard let nonce else { throw .refused(reason: "it does not offer device keys here") }
        return nonce
    }
}

extension Flow: JSONObject {
    init(from fields: inout Fields) throws(JSONError) {
        let ui: JSON = try fields.required("ui")
        func nodes(named name: String) -> [JSON] { ui.list("nodes").filter { $0["attributes"]?.text("name") == name } }
        guard let action = ui.text("action") else { throw .field(path: "ui.action", problem: "is missing") }
        self.action = action
        nonce = try nodes(named: Nonce.nodeName).first.map { node throws(JSONError) in
            guard let nonce = node["attributes"]?.text("value").flatMap(Nonce.init(nodeValue:)) else {
                throw .field(path: Nonce.nodeName, problem: "is malformed")
            }
            return nonce
        }
        pinAttempts = try fields.optional("pin_max_attempts") ?? 5
        takesPassword = !nodes(named: "password").isEmpty
        identity = try fields.optional("identity", as: JSON.self)?.text("id")
        devices = nodes(named: "deviceauthn_remove").compactMap(Device.init(node:))
    }
}

extension Connection {
    func open(_ kind: Flow.Kind) throws -> Flow {
        switch kind {
        case .login: return try send("GET", "/self-service/login/api").decoded()
        case .refresh(let token): return try send("GET", "/self-service/login/api?refresh=true", token: token).decoded()
        case .settings(let token): return try send("GET", "/self-service/settings/api", token: token).decoded()
        case .stepUp(let token):
            let path = "/self-service/login/api?aal=aal2"
            let reply = try send("GET", path, token: token)
            guard reply.errorID == .sessionAlreadyAvailable else { return try reply.decoded() }
            return try send("GET", path + "&refresh=true", token: token).decoded()
        }
    }

    /// Submits what `fill` makes of a flow, by default a new one. If that has expired, it starts over once.
    func submit(_ kind: Flow.Kind, in opened: Flow? = nil, _ fill: (Flow) throws -> JSON) throws -> Reply {
        func attempt(_ flow: Flow) throws -> Reply {
            try checkOrigin(of: flow.action)
            return try send("POST", url: flow.action, fill(flow), token: kind.token)
        }
        var reply = try attempt(opened ?? open(kind))
        if reply.errorID == .flowExpired { reply = try attempt(open(kind)) }
        try reply.accepted()
        if case .settings = kind, reply.body.text("state") != "success" {
            throw badReply("the flow did not end in success")
        }
        return reply
    }
}

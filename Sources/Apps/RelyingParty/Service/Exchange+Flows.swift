import KeystoreDeviceAuthn
import KeystoreJSON

extension APIError {
    static let unknownFlow: APIError = APIError(404, "There is no such flow. Start a new one.")
    static let noFirstFactor: APIError = APIError(
        401, .firstFactorRequired, "A second factor needs a session. Sign in.")
    static let noSecondFactor: APIError = APIError(
        403, .secondFactorRequired, "This needs a session at aal2. Step up with a device key or an invitation.")
    static let noInvitations: APIError = APIError(403, "Invitations are turned off: lookup_secret is not enabled.")
}

/// What login and settings flows have in common.
extension Exchange {
    func openFlow(_ purpose: Flow.Purpose, for identity: UUID?) throws -> Flow {
        let seconds = purpose == .settings ? configuration.settingsFlowSeconds : configuration.loginFlowSeconds
        return try store.use { try $0.openFlow(purpose, for: identity, lasting: seconds) }
    }

    /// The live flow that a parameter names and, if it belongs to an identity, the caller's session as that identity.
    func flow(
        in parameter: String, ofSettings: Bool, needsSession: Bool = true
    ) throws -> (flow: Flow, session: Session?) {
        guard let text = request.parameter(parameter) else {
            throw APIError(400, "The parameter \(parameter) is missing. Give the flow's id.")
        }
        let (flow, session, isExpired) = try store.use { tables in
            guard let flow = try UUID(text).flatMap({ try tables.flow($0) }),
                (flow.purpose == .settings) == ofSettings
            else { throw APIError.unknownFlow }
            let session = try flow.identity == nil ? nil : self.session(in: tables)
            return (flow, session, flow.expires <= tables.now || flow.issued > tables.latest)
        }
        guard !needsSession || session?.identity.id == flow.identity else {
            guard session == nil else { throw APIError(403, .identityMismatch, "The flow is another identity's.") }
            throw flow.purpose == .stepUp ? APIError.noFirstFactor : .inactiveSession
        }
        guard isExpired else { return (flow, session) }
        var expiry = APIError(410, .flowExpired, "The flow has expired. Go on with the one in use_flow_id.")
        expiry.newFlow = try openFlow(flow.purpose, for: flow.identity).id
        throw expiry
    }

    /// Ory's SDKs fetch a login flow without a token. It names nobody, and only its own identity can submit it.
    func showFlow(ofSettings: Bool) throws -> Response {
        let (flow, session) = try flow(in: "id", ofSettings: ofSettings, needsSession: ofSettings)
        guard ofSettings, let session else { return Response(views.login(flow)) }
        return try settingsResponse(flow, of: session.identity)
    }
}

import KeystoreAPI
import KeystoreCore
import KeystoreJSON

extension Interface {
    static func user(_ keeper: StoreKeeper) -> Interface {
        let methods: UserMethods = UserMethods(keeper: keeper)
        return Interface(
            name: "io.keystored.User",
            description: String(decoding: PackageResources.io_keystored_User_varlink, as: UTF8.self),
            methods: [
                "GetState": methods.getState, "WatchState": methods.watchState, "Lock": methods.lock,
                "Unlock": methods.unlock,
                "SetPasscode": methods.setPasscode, "WatchPrompts": methods.watchPrompts,
                "AnswerPrompt": methods.answerPrompt,
                "ListEvents": methods.listEvents, "OfferLoginPassword": methods.offerLoginPassword,
            ])
    }
}

/// Turns each method of io.keystored.User into a call of the core.
private struct UserMethods: Sendable {
    let keeper: StoreKeeper

    func getState(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let request: Request = try parameters.request(with: .uid)
        return { try keeper.custodian(for: request.caller).state(for: request).json }
    }

    func watchState(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let (request, stream): (Request, ReplyStream) = (parameters.plain, try parameters.stream())
        return {
            try keeper.custodian(for: request.caller).watchLock(for: request) {
                try stream.relay($0) { JSON(["locked": $0]) }
            }
            return JSON([:])
        }
    }

    func lock(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let request: Request = try parameters.request(with: .uid)
        return {
            try keeper.lock(for: request)
            return JSON([:])
        }
    }

    func unlock(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let (passcode, request): (WeakSecret?, Request) = try (
            parameters.fields.optional("passcode"), parameters.request(with: .uid)
        )
        return {
            try keeper.custodian(for: request.caller).unlock(with: passcode, for: request)
            return JSON([:])
        }
    }

    func setPasscode(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let proof: PasscodeChange.Proof? =
            switch try (
                parameters.fields.optional("current", as: WeakSecret.self),
                parameters.fields.optional("recoveryCode", as: RecoveryCode.self)
            ) {
            case (nil, nil): nil
            case (let current?, nil): .passcode(current)
            case (nil, let code?): .recoveryCode(code)
            case (_?, _?): throw JSONError.field(path: "current", problem: "and recoveryCode cannot both be given")
            }
        let change: PasscodeChange = try PasscodeChange(
            to: parameters.fields.required("passcode"), proof: proof,
            newRecoveryCode: parameters.fields.optional("newRecoveryCode") ?? false,
            requireTPMGuard: parameters.fields.optional("requireTPMGuard") ?? false,
            isLoginPassword: parameters.fields.optional("isLoginPassword") ?? false)
        let request: Request = try parameters.request(with: .uid)
        return { JSON(["recoveryCode": try keeper.custodian(for: request.caller).setPasscode(change, for: request)]) }
    }

    func offerLoginPassword(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let password: WeakSecret = try parameters.fields.required("password")
        let (new, request): (WeakSecret?, Request) = try (
            parameters.fields.optional("newPassword"), parameters.request(with: .uid)
        )
        let isRemote: Bool = try parameters.fields.optional("remote") ?? false
        return {
            try keeper.custodian(for: request.caller).offerLoginPassword(
                password, changingTo: new, isRemote: isRemote, for: request)
            return JSON([:])
        }
    }

    func watchPrompts(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let ownCallsOnly: Bool = try parameters.fields.optional("ownCallsOnly") ?? false
        let (request, stream): (Request, ReplyStream) = (parameters.plain, try parameters.stream())
        return {
            try keeper.custodian(for: request.caller).watchPrompts(ownCallsOnly: ownCallsOnly, for: request) { news in
                try stream.send(JSON([:]))
                try stream.relay(news, as: \.json)
            }
            return JSON([:])
        }
    }

    func answerPrompt(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let (id, passcode): (String, WeakSecret?) = try (
            parameters.fields.required("id"), parameters.fields.optional("passcode")
        )
        return { [request = parameters.plain] in
            try keeper.custodian(for: request.caller).answerPrompt(id, with: passcode, for: request)
            return JSON([:])
        }
    }

    func listEvents(_ parameters: inout Parameters) throws -> () throws -> JSON {
        let (limit, request): (Int, Request) = try (
            parameters.limit(atMost: Limits.eventsInPage), parameters.request(with: .uid)
        )
        return { JSON(["events": try keeper.custodian(for: request.caller).events(limit: limit, for: request)]) }
    }
}

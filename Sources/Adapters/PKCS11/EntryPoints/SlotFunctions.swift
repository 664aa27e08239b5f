import CPKCS11
import KeystoreAPI

// The library, its slot and its token. The slot is always there, and the token while the daemon serves the caller.

private let name: String = "keystored"

private var release: CK_VERSION {
    let numbers = Release.version.split(separator: ".").compactMap { UInt8($0) } + [0, 0]
    return CK_VERSION(major: numbers[0], minor: numbers[1])
}

@c(C_Initialize)
public func initialize(_ arguments: UnsafeMutableRawPointer?) -> CK_RV {
    locked {
        if let given = arguments?.loadUnaligned(as: CK_C_INITIALIZE_ARGS.self) {
            let locks = [
                given.CreateMutex != nil, given.DestroyMutex != nil, given.LockMutex != nil, given.UnlockMutex != nil,
            ]
            try require(given.pReserved == nil && locks.allSatisfy { $0 == locks[0] }, else: CKR_ARGUMENTS_BAD)
            try require(!locks[0] || given.flags & CKF_OS_LOCKING_OK != 0, else: CKR_CANT_LOCK)
        }
        try Library.initialize()
    }
}

@c(C_Finalize)
public func finalize(_ reserved: UnsafeMutableRawPointer?) -> CK_RV {
    locked {
        try require(reserved == nil, else: CKR_ARGUMENTS_BAD)
        try Library.finalize()
    }
}

@c(C_GetInfo)
public func getInfo(_ result: CK_INFO_PTR?) -> CK_RV {
    inLibrary { _ in
        var info = CK_INFO()
        info.cryptokiVersion = CK_VERSION(major: 2, minor: 40)
        info.libraryVersion = release
        HostMemory.write(name, to: &info.manufacturerID)
        HostMemory.write("Keys held by keystored", to: &info.libraryDescription)
        try required(result).pointee = info
    }
}

@c(C_GetSlotList)
public func getSlotList(_ needsToken: CK_BBOOL, _ slots: NumberPointer?, _ count: NumberPointer?) -> CK_RV {
    inLibrary { library in
        let listed = needsToken == 0 || library.token.isPresent ? [onlySlot] : []
        _ = try HostMemory.room(for: listed.count, at: slots, count)?.initialize(from: listed)
    }
}

@c(C_GetSlotInfo)
public func getSlotInfo(_ slot: CK_SLOT_ID, _ result: CK_SLOT_INFO_PTR?) -> CK_RV {
    inSlot(slot) { library in
        var info = CK_SLOT_INFO()
        info.flags = CKF_REMOVABLE_DEVICE | (library.token.isPresent ? CKF_TOKEN_PRESENT : 0)
        info.firmwareVersion = release
        HostMemory.write(name, to: &info.slotDescription)
        HostMemory.write(name, to: &info.manufacturerID)
        try required(result).pointee = info
    }
}

@c(C_GetTokenInfo)
public func getTokenInfo(_ slot: CK_SLOT_ID, _ result: CK_TOKEN_INFO_PTR?) -> CK_RV {
    inSlot(slot) { library in
        try require(library.token.isPresent, else: CKR_TOKEN_NOT_PRESENT)
        var info = CK_TOKEN_INFO()
        HostMemory.write(name, to: &info.label)
        HostMemory.write(name, to: &info.manufacturerID)
        HostMemory.write(name, to: &info.model)
        HostMemory.write("1", to: &info.serialNumber)
        HostMemory.write("", to: &info.utcTime)
        info.flags = CKF_RNG | CKF_TOKEN_INITIALIZED | CKF_USER_PIN_INITIALIZED
        info.firmwareVersion = release
        info.ulSessionCount = CK_ULONG(library.sessions.count)
        info.ulRwSessionCount = CK_ULONG(library.sessions.values.count(where: \.isWritable))
        info.ulMaxPinLen = CK_ULONG(Limits.secret)
        info.ulTotalPublicMemory = HostMemory.unavailable
        info.ulFreePublicMemory = HostMemory.unavailable
        info.ulTotalPrivateMemory = HostMemory.unavailable
        info.ulFreePrivateMemory = HostMemory.unavailable
        try required(result).pointee = info
    }
}

@c(C_GetMechanismList)
public func getMechanismList(_ slot: CK_SLOT_ID, _ types: NumberPointer?, _ count: NumberPointer?) -> CK_RV {
    inSlot(slot) { _ in
        _ = try HostMemory.room(for: Mechanism.all.count, at: types, count)?.initialize(from: Mechanism.all.map(\.type))
    }
}

@c(C_GetMechanismInfo)
public func getMechanismInfo(_ slot: CK_SLOT_ID, _ type: CK_MECHANISM_TYPE, _ result: CK_MECHANISM_INFO_PTR?) -> CK_RV {
    inSlot(slot) { _ in try required(result).pointee = Mechanism(type).info }
}
